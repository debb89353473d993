//! Recording a graph on a stream, and looking into it. The stream's context is current for every call.

use std::ptr::null_mut;

use super::Status;
use super::api::{AllocationNode, Handle};
use crate::driver::{RawGraph, RawStream};

/// `CU_GRAPH_NODE_TYPE_MEM_ALLOC`.
const ALLOCATION: u32 = 10;

/// `CU_STREAM_CAPTURE_MODE_RELAXED`. The runtime itself refuses what must not be done meanwhile.
const RELAXED: u32 = 2;

/// Begins a capture on a live stream.
pub(super) fn begin(stream: RawStream) -> Result<(), Status> {
    // SAFETY: the stream is live.
    unsafe { call!(optional cuStreamBeginCapture(stream, RELAXED)) }
}

/// Ends one, and makes its graph executable.
pub(super) fn end(stream: RawStream) -> Result<RawGraph, Status> {
    let (mut template, mut graph) = (0, RawGraph(0));
    // SAFETY: the pointers are to live variables, and the executable graph does not need its template.
    unsafe {
        call!(optional cuStreamEndCapture(stream, &raw mut template))?;
        let made = call!(optional cuGraphInstantiateWithFlags(&raw mut graph, template, 0));
        let _ = call!(optional cuGraphDestroy(template));
        made.map(|()| graph)
    }
}

/// The number and the graph of the capture that a live `stream` is in.
pub(super) fn capture_info(stream: RawStream) -> Result<(u64, Handle), Status> {
    let (mut number, mut graph) = (0, 0);
    // SAFETY: the stream is live, and the pointers are to live variables or may be null.
    unsafe {
        call!(optional cuStreamGetCaptureInfo(stream, &mut 0, &raw mut number, &raw mut graph, 0, 0))
    }?;
    Ok((number, graph))
}

/// Whether the capture that a live `stream` is in has recorded an allocation of the byte at `address`.
pub(super) fn allocates(stream: RawStream, address: u64) -> Result<bool, Status> {
    // What is being imported has usually just been allocated.
    for node in nodes(stream)?.into_iter().rev() {
        let (mut kind, mut allocation) = (0, AllocationNode::default());
        // SAFETY: no node is removed during a capture, and the pointers are to live variables.
        unsafe {
            call!(optional cuGraphNodeGetType(node, &raw mut kind))?;
            if kind == ALLOCATION {
                call!(optional cuGraphMemAllocNodeGetParams(node, &raw mut allocation))?;
            }
        }
        if (allocation.address..allocation.address + allocation.bytes).contains(&address) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn nodes(stream: RawStream) -> Result<Vec<Handle>, Status> {
    let ((_, graph), mut count) = (capture_info(stream)?, 0);
    // SAFETY: the graph is live while it is captured. With no list, the driver only counts.
    unsafe { call!(optional cuGraphGetNodes(graph, null_mut(), &raw mut count)) }?;
    let mut nodes = vec![0; count];
    if count > 0 {
        // SAFETY: the graph is still live, and the list has room for `count` nodes.
        unsafe { call!(optional cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count)) }?;
    }
    Ok(nodes)
}
