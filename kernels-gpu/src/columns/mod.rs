//! Gathers the same items of every line. An entry out of range gives zeros.
//!
//! | Kernel | For |
//! |---|---|
//! | [`staged::gather_columns_staged`] | lines that fit in shared memory, if much of each is wanted |
//! | [`banded::gather_columns`] | all others |

pub mod banded;
pub mod staged;
