//! What is wrong with a call itself.

use http::StatusCode;

/// The most different values that a call may give one key of a `per`.
pub const MAX_VALUES: usize = 8;

/// Why a call was refused for its form, and not for a limit's count. Its client can mend it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// It gives a key more values than a limit will count.
    TooManyValues,
    /// Its body is over the size that is read, as it was sent or once decompressed.
    TooLarge,
    /// Its body did not arrive whole in time.
    TooSlow,
    /// Its body's content coding or charset is unknown, or does not fit its bytes.
    Encoding,
    /// Its body is not the JSON, multipart form or message that a rule reads.
    Malformed,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 5] =
        [Self::TooManyValues, Self::TooLarge, Self::TooSlow, Self::Encoding, Self::Malformed];

    /// Its name in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::TooManyValues => "too_many_values",
            Self::TooLarge => "body_too_large",
            Self::TooSlow => "body_too_slow",
            Self::Encoding => "body_encoding",
            Self::Malformed => "body_malformed",
        }
    }

    /// The status that an HTTP client gets.
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooManyValues => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Encoding | Self::Malformed => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        }
    }

    /// The cause and its fix, for the client.
    pub fn message(self) -> &'static str {
        match self {
            Self::TooManyValues => {
                "The request gives a header, parameter or field too many values. Send at most 8."
            }
            Self::TooLarge => "The request's body is too large to be checked. Send a smaller one.",
            Self::TooSlow => {
                "The request's body was too slow to be checked, and timed out. Send it without pauses."
            }
            Self::Encoding => {
                "The request's body has an encoding that cannot be decoded. Send UTF-8, plain or \
                 with a Content-Encoding of gzip, deflate, br or zstd."
            }
            Self::Malformed => {
                "The request's body is malformed. Send the valid JSON, form or message that is expected."
            }
        }
    }
}
