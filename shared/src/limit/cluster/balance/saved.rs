//! What a balance leaves to the next process, for a fallback that starts from what was spent.
//!
//! Leases are not saved: after a crash, some of their permits would be spent a second time.

use super::{Balance, BudgetSize};
use crate::limit::{Reader, Writer};
use crate::tally::Tally;
use crate::time::Nanos;

impl Balance {
    /// A calendar's tallies are on the keeper's clock, which is the same for the next process.
    pub fn save(&self, is_calendar: bool, out: &mut Writer) {
        out.number(self.size.threshold);
        out.number(self.size.capacity);
        for tally in [&self.told, &self.guessed, &self.owed] {
            out.number(tally.0.len() as u64);
            for (time, amount) in &tally.0 {
                if is_calendar {
                    out.number(*time)
                } else {
                    out.time(Nanos::millis(*time))
                }
                out.bits(amount.to_bits());
            }
        }
        out.option(self.saved, |out, saved| out.bits(saved.to_bits()));
        out.number(self.shared_among.into());
        out.time(self.shared_until);
        out.flag(self.must_recall);
        out.number(self.told_stamps.0);
        out.number(self.told_stamps.1);
        if is_calendar {
            out.number(self.window_end);
        }
    }

    pub fn restore(is_calendar: bool, from: &mut Reader) -> Option<Self> {
        let size = BudgetSize { threshold: from.number()?, capacity: from.number()? };
        let mut tally = || tally(is_calendar, from);
        let (told, guessed, owed) = (tally()?, tally()?, tally()?);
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
            window_end: if is_calendar { from.number()? } else { 0 },
            ..Self::default()
        })
    }
}

fn tally(is_calendar: bool, from: &mut Reader) -> Option<Tally> {
    let group = |from: &mut Reader| {
        let time = if is_calendar { from.number()? } else { from.time()?.as_millis() };
        Some((time, f64::from_bits(from.bits()?)))
    };
    (0..from.number()?).map(|_| group(from)).collect::<Option<_>>().map(Tally)
}
