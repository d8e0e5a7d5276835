//! The time before an agent's first rules.

use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub(crate) struct FirstRules {
    pub meanwhile: Meanwhile,
    /// Whether a connection to the console has failed, after which they are not worth a wait.
    pub are_late: AtomicBool,
}

/// What becomes of calls while neither the console nor the cache has given rules.
#[cfg_attr(not(feature = "sidecar"), expect(dead_code, reason = "only sidecars have a choice"))]
#[derive(Default, Clone, Copy)]
pub(crate) enum Meanwhile {
    #[default]
    Admit,
    Refuse,
    FallbackRules,
}

impl Meanwhile {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Admit => "every call is admitted until the console answers",
            Self::Refuse => "every call is refused until the console answers",
            Self::FallbackRules => "the fallback rules run until the console answers",
        }
    }
}
