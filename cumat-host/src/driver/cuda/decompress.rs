//! The text of an embedded module.

use std::io::read_to_string;

use cumat_kernels::Compressed;
use lzma_rust2::LzmaReader;

pub(crate) fn decompress(ptx: &Compressed) -> String {
    let text = LzmaReader::new_mem_limit(ptx.0, u32::MAX, None).and_then(read_to_string);
    text.expect("`cargo xtask ptx` compressed this text")
}
