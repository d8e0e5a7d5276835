//! An embedder's own code, which the agent runs, and which blocks or panics there.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tidegate_agent::Guard;
use tracing::field::Field;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

type Action = Arc<dyn Fn() + Send + Sync>;

static ON_LOG: Mutex<Vec<(&str, Action)>> = Mutex::new(Vec::new());

struct Subscriber;

impl<S: tracing::Subscriber> Layer<S> for Subscriber {
    fn on_event(&self, event: &tracing::Event, _: layer::Context<S>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let (text, traps) = (format!("{value:?}"), ON_LOG.lock().clone());
            traps.iter().filter(|(word, _)| text.contains(word)).for_each(|(_, action)| action());
        });
    }
}

/// Has this process's subscriber run `action` at each line that holds `word`.
pub fn on_log(word: &'static str, action: impl Fn() + Send + Sync + 'static) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let subscriber = tracing_subscriber::registry().with(Subscriber);
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
    ON_LOG.lock().push((word, Arc::new(action)));
}

/// The rule that [`on_next_change`] needs. A call after the first waits a minute.
pub fn slow_queue() -> Value {
    let queue = json!({"kind": "rate", "algorithm": "queue", "threshold": 1, "period_ms": 60_000, "max_wait_ms": 100_000});
    json!({"name": "queue", "type": "method", "targets": [{"interface": "Queue", "method": "*"}], "limits": [queue]})
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// A queued call, whose waker runs `action` while the agent next changes its rules.
pub fn on_next_change(
    guard: &Guard,
    action: impl Fn() + Send + Sync + 'static,
) -> Pin<Box<impl Future>> {
    drop(guard.call("Queue", "join").try_enter());
    let mut waiting = Box::pin(guard.call("Queue", "join").enter());
    let waker = Waker::from(Arc::new(OnWake(action)));
    assert!(waiting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    waiting
}
