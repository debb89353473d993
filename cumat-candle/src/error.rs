//! Errors from either library, until they leave as candle's.

pub type Result<T> = std::result::Result<T, Error>;

pub enum Error {
    Candle(candle_core::Error),
    /// The cause and the remedy, without the method's name.
    Reason(String),
}

impl Error {
    /// For an error of a call that the user has made, or that is not the present one.
    pub(crate) fn whole(error: cumat::Error) -> Self {
        Self::Candle(candle_core::Error::msg(error))
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Candle(error)
    }
}

impl From<cumat::Error> for Error {
    fn from(error: cumat::Error) -> Self {
        // It begins with the name of cumat's own call, which the user has not made.
        let message = error.to_string();
        let cause = message.split_once(": ").filter(|(call, _)| !call.contains(' '));
        Self::Reason(cause.map_or(&*message, |(_, cause)| cause).into())
    }
}

/// Runs the body of a public method, and puts its name in the error.
pub(crate) fn named<T>(method: &str, body: impl FnOnce() -> Result<T>) -> candle_core::Result<T> {
    body().map_err(|error| match error {
        Error::Candle(error) => error,
        Error::Reason(reason) => candle_core::Error::msg(format_args!("{method}: {reason}")),
    })
}

macro_rules! refuse {
    ($($reason:tt)+) => {
        return Err($crate::error::Error::Reason(format!($($reason)+)))
    };
}

pub(crate) use refuse;
