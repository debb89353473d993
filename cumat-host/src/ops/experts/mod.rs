//! Sending tokens to the experts of a mixture, and bringing the results back.

pub(crate) mod combine;
pub(crate) mod dispatch;
