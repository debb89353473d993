//! The text of an embedded module.

use std::io::read_to_string;

use cumat_kernels::Compressed;
use lzma_rust2::LzmaReader;

pub(crate) fn decompress(ptx: &Compressed) -> String {
    let text = LzmaReader::new_mem_limit(ptx.0, u32::MAX, None).and_then(read_to_string);
    let text = text.expect("`cargo xtask ptx` compressed this text");
    // TEMPORARY
    let name = text.split(".entry ").nth(1).unwrap().split('(').next().unwrap();
    std::env::var("PTXDIR")
        .ok()
        .and_then(|it| std::fs::read_to_string(format!("{it}/{name}.ptx")).ok())
        .unwrap_or(text.clone())
}
