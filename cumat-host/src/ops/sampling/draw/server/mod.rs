//! A draw with a server's options, and the scoring of given tokens.

pub(super) mod cpu;
pub(crate) mod plan;
