//! Which keeper this machine asks.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::protocol::lookup::{Peek, Peeked};

use super::console_keeper::ConsoleKeeper;
#[cfg(feature = "redis")]
use super::redis_keeper::RedisKeeper;

/// A machine without a store may only be restarting, or reconnecting.
const RETURN_TO_STORE_AFTER: Duration = Duration::from_secs(10);

/// The keepers that this machine can reach.
pub(crate) struct KeeperClient {
    /// None for an agent that runs a rules file.
    console: Option<ConsoleKeeper>,
    #[cfg(feature = "redis")]
    store: Option<RedisKeeper>,
    stand_in: Mutex<StandIn>,
}

/// Whether the console stands in for the store, because some other machine has none.
#[derive(Clone, Copy)]
enum StandIn {
    No,
    Yes,
    /// It did before this process started, and the console has yet to say.
    Cached,
    Until(Instant),
}

/// The keeper of one exchange.
#[derive(Clone, Copy)]
pub(super) enum Keeper<'a> {
    Console(&'a ConsoleKeeper),
    #[cfg(feature = "redis")]
    Store(&'a RedisKeeper),
    Nobody,
}

impl KeeperClient {
    pub fn new(has_console: bool) -> Self {
        Self {
            console: has_console.then(ConsoleKeeper::default),
            #[cfg(feature = "redis")]
            store: None,
            stand_in: StandIn::No.into(),
        }
    }

    #[cfg(feature = "redis")]
    pub fn with_store(self, store: RedisKeeper) -> Self {
        Self { store: Some(store), ..self }
    }

    #[cfg(feature = "redis")]
    pub(super) fn redis(&self) -> Option<&RedisKeeper> {
        self.store.as_ref()
    }

    pub fn has_store(&self) -> bool {
        self.store().is_some()
    }

    pub fn console(&self) -> Option<&ConsoleKeeper> {
        self.console.as_ref()
    }

    pub fn on_grant(&self, id: u64, reply: Reply) {
        self.console().inspect(|console| console.on_grant(id, reply));
    }

    /// While the console is lost, a machine stays with it: those without a store have nothing else.
    pub fn set_connected(&self, is_connected: bool) {
        self.console().inspect(|console| console.set_lost(!is_connected));
        let awaits_word = is_connected && matches!(*self.stand_in.lock(), StandIn::Cached);
        if self.stands_in() && !awaits_word {
            self.on_console_keeps(!is_connected);
        }
    }

    /// Has the console stand in from the start, as it did for the last process.
    pub fn resume_stand_in(&self) {
        *self.stand_in.lock() = StandIn::Cached;
    }

    /// Takes the console's word on whether some machine has no store.
    pub fn on_console_keeps(&self, is_needed: bool) {
        let mut stand_in = self.stand_in.lock();
        *stand_in = match *stand_in {
            _ if is_needed => StandIn::Yes,
            StandIn::Yes => StandIn::Until(Instant::now() + RETURN_TO_STORE_AFTER),
            StandIn::Cached => StandIn::No,
            ending => ending,
        };
    }

    /// The store's name, if that is the keeper at this moment.
    pub fn store_in_charge(&self) -> Option<String> {
        self.store().filter(|_| !self.stands_in()).map(|store| store.name().to_owned())
    }

    /// What the store has counted of these budgets, for the console.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only a store is asked"))]
    pub async fn peek(&self, budgets: &[Peek]) -> Result<Vec<Peeked>, String> {
        #[cfg(feature = "redis")]
        if let Some(store) = &self.store {
            return store.peek(budgets).await;
        }
        Err("it has no --cluster-store".to_owned())
    }

    pub(super) fn current(&self) -> Keeper<'_> {
        let store = self.store().filter(|_| !self.stands_in());
        store.or(self.console().map(Keeper::Console)).unwrap_or(Keeper::Nobody)
    }

    fn stands_in(&self) -> bool {
        match *self.stand_in.lock() {
            StandIn::No => false,
            StandIn::Yes | StandIn::Cached => true,
            StandIn::Until(end) => Instant::now() < end,
        }
    }

    fn store(&self) -> Option<Keeper<'_>> {
        #[cfg(feature = "redis")]
        return self.store.as_ref().map(Keeper::Store);
        #[cfg(not(feature = "redis"))]
        None
    }
}

impl<'a> Keeper<'a> {
    pub fn name(self) -> &'a str {
        match self {
            #[cfg(feature = "redis")]
            Self::Store(redis) => &redis.name,
            _ => "the console",
        }
    }

    pub async fn ask(self, request: &Request) -> Result<Reply, String> {
        match self {
            Self::Nobody => Err("with --rules, a keeper needs --cluster-store".to_owned()),
            Self::Console(console) => console.ask(request).await,
            #[cfg(feature = "redis")]
            Self::Store(redis) => redis.ask(request).await,
        }
    }
}
