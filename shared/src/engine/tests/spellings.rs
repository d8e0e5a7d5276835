//! Other spellings of the same call.
