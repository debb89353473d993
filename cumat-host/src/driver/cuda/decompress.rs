//! The text of an embedded module.

use cumat_kernels::Compressed;
use miniz_oxide::inflate::decompress_to_vec_zlib;

pub(crate) fn decompress(ptx: &Compressed) -> String {
    let text = decompress_to_vec_zlib(ptx.0).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.expect("`cargo xtask ptx` compressed this text")
}
