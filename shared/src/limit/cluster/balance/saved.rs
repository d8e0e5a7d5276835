//! What a balance leaves to the next process, for a fallback that starts from what was spent.
//!
//! Leases are not saved: after a crash, some of their permits would be spent a second time.

use super::{Balance, BudgetSize};
use crate::limit::{Reader, Writer};
use crate::tally::Tally;
use crate::time::Nanos;

impl Balance {
    pub fn save(&self, out: &mut Writer) {
        out.number(self.size.threshold);
        out.number(self.size.capacity);
        for tally in [&self.told, &self.guessed, &self.owed] {
            out.number(tally.0.len() as u64);
            for (time, amount) in &tally.0 {
                out.time(Nanos::millis(*time));
                out.bits(amount.to_bits());
            }
        }
        out.option(self.saved, |out, saved| out.bits(saved.to_bits()));
        out.number(self.shared_among.into());
        out.time(self.shared_until);
        out.flag(self.must_recall);
        out.number(self.told_stamps.0);
        out.number(self.told_stamps.1);
    }

    pub fn restore(from: &mut Reader) -> Option<Self> {
        let size = BudgetSize { threshold: from.number()?, capacity: from.number()? };
        let (told, guessed, owed) = (tally(from)?, tally(from)?, tally(from)?);
        let saved = from.option(|from| from.bits().map(f64::from_bits))?;
        Some(Self {
            size,
            told,
            guessed,
            owed,
            saved,
            shared_among: from.number()?.try_into().ok()?,
            shared_until: from.time()?,
            must_recall: from.flag()?,
            told_stamps: (from.number()?, from.number()?),
            ..Self::default()
        })
    }
}

fn tally(from: &mut Reader) -> Option<Tally> {
    let group = |from: &mut Reader| Some((from.time()?.as_millis(), f64::from_bits(from.bits()?)));
    (0..from.number()?).map(|_| group(from)).collect::<Option<_>>().map(Tally)
}
