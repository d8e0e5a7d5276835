//! Saves the stored rules' counts, bans and breakers, and gives them to the next process.
//!
//! After a line that names the format comes a section with the clocks and the machine's secret.
//! Then each limit has a section, which starts with its [`Tags`].

use std::io::{self, Read, Write};

use foldhash::HashMap;
use siphasher::sip::SipHasher13;

use super::{Engine, Host, Running, Standing};
use crate::limit::{Limiter, Reader, Writer, measure};
use crate::time::Nanos;

const FORMAT: &[u8; 18] = b"tidegate counts 1\n";

/// One moment, on each of a machine's clocks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clocks {
    /// The process's own, which ends with it.
    pub now: Nanos,
    /// Since 1970. It can be set to anything.
    pub wall: Nanos,
    /// An id of the running kernel, and the time since it started, which nobody can set.
    pub boot: Option<(u64, Nanos)>,
}

/// Saved counts that wait for their rules.
pub struct SavedCounts<R> {
    from: R,
    saved_at: Clocks,
}

/// What a limit is known by, through the edits that keep its counts. A file's rule has its name for
/// an id, and shares its counts with the console's rule of that name.
#[derive(Clone, Copy)]
struct Tags {
    by_id: u64,
    by_name: u64,
}

impl Engine {
    /// Writes nothing of a canary, and no key but as its hash. Calls go on meanwhile.
    pub fn save(&self, clocks: Clocks, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(FORMAT)?;
        let mut out = Writer::new(to);
        let [first, second] = self.host.secret();
        [first, second, clocks.now.0, clocks.wall.0].into_iter().for_each(|bits| out.bits(bits));
        out.option(clocks.boot, |out, (id, since)| {
            [id, since.0].into_iter().for_each(|it| out.bits(it))
        });
        out.end_section();
        for (Tags { by_id, by_name }, running, limiter) in self.limiters_that_last() {
            out.bits(by_id);
            out.bits(by_name);
            out.number(running.active().disabled_at);
            limiter.save(&mut out);
            out.end_section();
        }
        out.end_section();
        out.finish()
    }

    fn limiters_that_last(&self) -> impl Iterator<Item = (Tags, &Running, &Limiter)> {
        let is_stored = |running: &&Running| {
            running.active().canary.is_none() && running.active().standing != Standing::Disabled
        };
        self.versions.iter().map(|running| &**running).filter(is_stored).flat_map(|running| {
            let limits = &running.rule().limits;
            let lasting = running.limiters.iter().enumerate().filter(|(_, it)| it.is_saved());
            lasting.map(move |(index, limiter)| {
                let own = measure(&limits[index]);
                let twins = limits[..index].iter().filter(|it| measure(it) == own).count();
                let [by_id, by_name] = [running.id(), &running.rule().name].map(|rule| {
                    SipHasher13::new()
                        .hash(&serde_json::to_vec(&(rule, &own, twins)).unwrap_or_default())
                });
                (Tags { by_id, by_name }, running, limiter)
            })
        })
    }
}

impl<R: Read> SavedCounts<R> {
    /// It gives `host` the secret of the saved hashes, so it must come before the first rules.
    pub fn open(mut from: R, host: &Host) -> io::Result<Self> {
        let mut format = [0; FORMAT.len()];
        if from.read_exact(&mut format).is_err() || format != *FORMAT {
            return Err(io::Error::other("it is damaged, or from a later release"));
        }
        let read = |head: &mut Reader| {
            let secret = [head.bits()?, head.bits()?];
            let (now, wall) = (Nanos(head.bits()?), Nanos(head.bits()?));
            let boot = head.option(|head| Some((head.bits()?, Nanos(head.bits()?))))?;
            head.next_section().map(|()| (secret, Clocks { now, wall, boot }))
        };
        let head = read(&mut Reader::new(&mut from, Nanos::ZERO, Nanos::ZERO));
        let (secret, saved_at) = head.ok_or_else(damaged)?;
        host.set_secret(secret);
        Ok(Self { from, saved_at })
    }

    /// Gives each of a new engine's limits its counts. After an error, those before the damage
    /// have theirs.
    pub fn restore(mut self, engine: &Engine, clocks: Clocks) -> io::Result<()> {
        let then = self.saved_at.now + clocks.since(self.saved_at);
        let (mut by_id, mut by_name) = (HashMap::default(), HashMap::default());
        for (tags, running, limiter) in engine.limiters_that_last() {
            by_id.insert(tags.by_id, (running.active().disabled_at, limiter));
            by_name.insert(tags.by_name, limiter);
        }
        let mut from = Reader::new(&mut self.from, then, clocks.now);
        while let (Some(id), Some(name), Some(saved)) = (from.bits(), from.bits(), from.number()) {
            let own = by_id.get(&id).or_else(|| by_id.get(&name));
            let limiter = match own {
                Some((disabled_at, limiter)) => (*disabled_at <= saved).then_some(limiter),
                None => by_name.get(&id),
            };
            if let Some(limiter) = limiter {
                limiter.restore(&mut from).ok_or_else(damaged)?;
            }
            from.next_section().ok_or_else(damaged)?;
        }
        from.next_section().ok_or_else(damaged)
    }
}

impl Clocks {
    /// The longer of what the two clocks say, so that no ban outlasts its rule. A wall clock that
    /// was set back says nothing.
    fn since(self, earlier: Self) -> Nanos {
        let same_boot = self.boot.zip(earlier.boot).filter(|(own, other)| own.0 == other.0);
        let by_boot = same_boot.map_or(Nanos::ZERO, |(own, other)| own.1 - other.1);
        (self.wall - earlier.wall).max(by_boot)
    }
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged")
}
