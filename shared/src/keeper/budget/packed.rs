//! A budget between two asks. Most of its numbers are zero or small, so it packs into about 40 bytes.

use super::PoolBudget;
use crate::keeper::varint::{read, write};
use crate::tally::Tally;

impl PoolBudget {
    pub fn pack(&self) -> Vec<u8> {
        let Self {
            ref tally,
            expires_at,
            is_on_disk,
            restored_until,
            restored_as_of,
            recent: (epoch, recent),
            reserve,
            overdraft,
            demand,
            served_at,
            leased,
            leased_until,
        } = *self;
        let mut out = Vec::with_capacity(64);
        write(&mut out, expires_at);
        write(&mut out, tally.0.len() as u64);
        for (at, amount) in &tally.0 {
            write(&mut out, expires_at.wrapping_sub(*at));
            write_amount(&mut out, *amount);
        }
        for number in
            [is_on_disk.into(), restored_until, restored_as_of, epoch, served_at, leased_until]
        {
            write(&mut out, number);
        }
        for amount in [recent, reserve, overdraft, demand, leased] {
            write_amount(&mut out, amount);
        }
        out
    }

    pub fn unpack(mut packed: &[u8]) -> Self {
        let from = &mut packed;
        let (expires_at, tally) = read_count(from);
        let [is_on_disk, restored_until, restored_as_of, epoch, served_at, leased_until] =
            std::array::from_fn(|_| read(from));
        let [recent, reserve, overdraft, demand, leased] =
            std::array::from_fn(|_| read_amount(from));
        Self {
            tally,
            expires_at,
            is_on_disk: is_on_disk != 0,
            restored_until,
            restored_as_of,
            recent: (epoch, recent),
            reserve,
            overdraft,
            demand,
            served_at,
            leased,
            leased_until,
        }
    }

    /// Only its tally and its end, which is all that a sweep reads.
    pub fn unpack_count(mut packed: &[u8]) -> Self {
        let (expires_at, tally) = read_count(&mut packed);
        Self { tally, expires_at, ..Self::default() }
    }
}

fn read_count(from: &mut &[u8]) -> (u64, Tally) {
    let (expires_at, groups) = (read(from), read(from));
    let group = |_| (expires_at.wrapping_sub(read(from)), read_amount(from));
    (expires_at, Tally((0..groups).map(group).collect()))
}

/// A round number's last bytes are zero, so they go first.
fn write_amount(out: &mut Vec<u8>, amount: f64) {
    write(out, amount.to_bits().swap_bytes());
}

fn read_amount(from: &mut &[u8]) -> f64 {
    f64::from_bits(read(from).swap_bytes())
}
