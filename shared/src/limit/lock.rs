//! A lock for a few nanoseconds of arithmetic.
//!
//! A mutex takes a second atomic instruction to unlock, to learn whether it must wake anyone. That
//! is a fifth of a decision. Here nobody is woken: a waiter looks again, and sleeps between looks
//! once it is clear that the holder has long work or has lost its CPU.

use std::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

/// Each look waits twice as long as the last, which lets the holder keep the memory in its cache.
const FIRST_SPINS: u32 = 4;
const MOST_SPINS: u32 = 256;
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub fn new(state: T) -> Self {
        Self(SpinMutex::new(state))
    }

    #[inline(always)]
    pub fn lock(&self) -> SpinMutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    pub fn try_lock(&self) -> Option<SpinMutexGuard<'_, T>> {
        if self.0.is_locked() { None } else { self.0.try_lock() }
    }

    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        let mut spins = FIRST_SPINS;
        loop {
            if spins <= MOST_SPINS {
                (0..spins).for_each(|_| std::hint::spin_loop());
                spins *= 2;
            } else {
                std::thread::sleep(NAP);
            }
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
    }
}
