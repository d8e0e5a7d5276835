//! The reference that a refused client gets, and quotes to support.

use std::fmt;
use std::str::FromStr;

/// The header, and the gRPC metadata, that carries a reference.
pub const REFERENCE_HEADER: &str = "x-tidegate-ref";

/// Crockford's base 32, which has no I, L, O or U.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LENGTH: usize = 16;
const HALF: u64 = (1 << 40) - 1;
const ROUNDS: [u64; 4] =
    [0x9E37_79B9_7F4A_7C15, 0xBF58_476D_1CE4_E5B9, 0x94D0_49BB_1331_11EB, 0xD6E8_FEB8_6659_FD93];

/// Names one refusal. Its text is its 80 bits after a fixed shuffle, so that two of one record look
/// unrelated, and no key is needed to read one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reference {
    record: u64,
    /// The second in the top 8 bits, and then the nonce.
    rest: u32,
}

impl Reference {
    /// The bits of a record's id.
    pub const RECORD_MASK: u64 = (1 << 48) - 1;
    /// The bits that tell apart a record's refusals in one second.
    pub const NONCE_MASK: u32 = (1 << 24) - 1;

    /// `second` counts from the record's first refusal.
    #[inline]
    pub fn new(record: u64, second: u64, nonce: u32) -> Self {
        let second = second.min(u8::MAX.into()) as u32;
        Self { record: record & Self::RECORD_MASK, rest: second << 24 | nonce & Self::NONCE_MASK }
    }

    /// The id of its [`RefusalRecord`](super::RefusalRecord).
    pub fn record(self) -> u64 {
        self.record
    }

    /// The whole seconds from the record's first refusal to this one, unless they were too many.
    pub fn second(self) -> Option<u8> {
        Some((self.rest >> 24) as u8).filter(|second| *second < u8::MAX)
    }

    /// Its text, in ASCII.
    #[inline]
    pub fn to_bytes(self) -> [u8; LENGTH] {
        let halves = [self.record >> 8, (self.record << 32 | u64::from(self.rest)) & HALF];
        let halves =
            ROUNDS.iter().fold(halves, |[left, right], key| [right, left ^ mix(right, *key)]);
        std::array::from_fn(|at| ALPHABET[(halves[at / 8] >> (35 - at % 8 * 5)) as usize % 32])
    }
}

/// The round function of a Feistel network.
#[inline]
fn mix(half: u64, key: u64) -> u64 {
    let product = u128::from(half ^ key.rotate_left(32)) * u128::from(key);
    (product as u64 ^ (product >> 64) as u64) >> 24
}

/// It forgives what copying and dictation do to a reference.
impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "must be the {LENGTH} letters and digits of a refusal's X-Tidegate-Ref header, \
                 such as 7Q2MX9KD4TBW0HZC"
            )
        };
        let letters = |text: &str| text.replace(|it: char| !it.is_alphanumeric(), "");
        let text = letters(text).to_ascii_uppercase();
        let label = letters(REFERENCE_HEADER).to_ascii_uppercase();
        let text = text.strip_prefix(&label).unwrap_or(&text);
        if text.len() != LENGTH {
            return Err(wrong());
        }
        let mut halves = [0; 2];
        for (at, letter) in text.bytes().enumerate() {
            let letter = match letter {
                b'O' => b'0',
                b'I' | b'L' => b'1',
                other => other,
            };
            let digit = ALPHABET.iter().position(|it| *it == letter).ok_or_else(wrong)?;
            halves[at / 8] = halves[at / 8] << 5 | digit as u64;
        }
        let [left, right] =
            ROUNDS.iter().rfold(halves, |[left, right], key| [right ^ mix(left, *key), left]);
        Ok(Self { record: left << 8 | right >> 32, rest: right as u32 })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(str::from_utf8(&self.to_bytes()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    proptest::proptest! {
        #[test]
        fn a_reference_s_text_gives_back_its_record_and_second(
            record in 0..=Reference::RECORD_MASK, second in 0..300_u64, nonce: u32,
        ) {
            let read: Reference = Reference::new(record, second, nonce).to_string().parse().unwrap();
            assert_eq!(read.record(), record);
            assert_eq!(read.second().map(u64::from), (second < 255).then_some(second));
        }
    }

    #[test]
    fn the_references_of_one_record_differ_and_share_no_letter() {
        let texts = Vec::from_iter((0..2_000).map(|nonce| Reference::new(7, 0, nonce).to_bytes()));
        assert_eq!(HashSet::<_>::from_iter(&texts).len(), texts.len());
        for at in 0..LENGTH {
            assert_eq!(HashSet::<_>::from_iter(texts.iter().map(|text| text[at])).len(), 32);
        }
    }

    #[test]
    fn a_reference_is_read_however_it_was_copied() {
        let reference: Reference = "7Q2MX9KD4TBW0H1C".parse().unwrap();
        for text in [
            " 7q2m-x9kd-4tbw-0h1c\r\n",
            "“7Q2M X9KD 4TBW OHIC”.",
            "< X-Tidegate-Ref: 7Q2MX9KD4TBWoHlC",
            r#""x-tidegate-ref": "7Q2MX9KD4TBW0H1C","#,
        ] {
            assert_eq!(text.parse(), Ok(reference), "{text}");
        }
        for text in
            ["", "7Q2MX9KD4TBW0H1", "7Q2MX9KD4TBW0H1CC", "7Q2MX9KD4TBW0H1U", "7Q2MX9KD4TBW0Hé"]
        {
            assert!(text.parse::<Reference>().unwrap_err().contains("16 letters"), "{text}");
        }
    }
}
