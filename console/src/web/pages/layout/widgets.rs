//! Small things that several pages show: states, counts and times.

use std::fmt;

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;
use tidegate_shared::file::spell_labels;
use tidegate_shared::protocol::{BreakerState, Switch};
use tidegate_shared::rule::{Mode, Rule, with_commas};

use crate::apps::queries::{
    AdaptiveState, AdaptiveStatus, LiveCanary, MachineView, RuleOnMachine, RuleStatus, Runs,
    take_many_offline,
};
use crate::clock;
use crate::model::{Settings, StoredRule};

/// A colour with a meaning, gravest first. It displays as its CSS class.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    #[default]
    Good,
    Canary,
    Monitor,
    Idle,
}

impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Good => "good",
            Self::Canary => "canary",
            Self::Monitor => "monitor",
            Self::Idle => "idle",
        })
    }
}

/// A state, always a word as well as a colour.
#[derive(Template)]
#[template(ext = "html", source = r#"<span class="badge {{ tone }}">{{ word }}</span>"#)]
pub struct Badge {
    pub word: String,
    pub tone: Tone,
}

impl HtmlSafe for Badge {}

impl Badge {
    pub fn new(word: impl Into<String>, tone: Tone) -> Self {
        Self { word: word.into(), tone }
    }

    pub fn of_rule(stored: &StoredRule, canaries: &[LiveCanary], status: &RuleStatus) -> Vec<Self> {
        let Settings { enabled, machines, by_label } = &stored.settings;
        let differing = machines.values().filter(|own| *own != enabled).count();
        let some = count(differing, "machine");
        let mut badges = vec![match (enabled, differing) {
            _ if stored.rule.is_none() => Self::new("not submitted", Tone::Idle),
            _ if stored.rule.as_ref().is_some_and(is_past) => Self::new("expired", Tone::Idle),
            _ if by_label.any_says(!enabled) => {
                let labels = match &by_label[..] {
                    [only] if machines.is_empty() => Some(spell_labels(&only.labels)),
                    _ => None,
                };
                let kinds = if machines.is_empty() { "label" } else { "label and machine" };
                let word = match (enabled, labels.filter(|it| it.chars().count() <= 24)) {
                    (true, Some(labels)) => format!("enabled except where {labels}"),
                    (false, Some(labels)) => format!("enabled where {labels}"),
                    (true, None) => format!("enabled, with exceptions by {kinds}"),
                    (false, None) => format!("enabled by {kinds}"),
                };
                Self::new(word, Tone::Good)
            }
            _ if status.is_disabled_on_all => {
                Self::new("disabled on every online machine", Tone::Idle)
            }
            (true, 0) => Self::new("enabled", Tone::Good),
            (true, _) => Self::new(format!("enabled on all but {some}"), Tone::Good),
            (false, 0) => Self::new("disabled", Tone::Idle),
            (false, _) => Self::new(format!("enabled on {some}"), Tone::Good),
        }];
        badges.extend(stored.rule.as_ref().and_then(Self::of_mode));
        let trying: usize = canaries.iter().map(|it| it.machines.len() + it.away.len()).sum();
        if trying > 0 {
            badges.push(Self::new(format!("canary on {}", count(trying, "machine")), Tone::Canary));
        }
        badges.extend(Self::of_status(stored, status));
        badges
    }

    pub fn of_mode(rule: &Rule) -> Option<Self> {
        (rule.mode == Mode::Monitor).then(|| Self::new("monitor", Tone::Monitor))
    }

    pub fn of_machine(machine: &MachineView) -> Vec<Self> {
        let online = Self::new("online", Tone::Good);
        let mut badges = match (machine.online, machine.in_sync) {
            (false, _) if machine.refused => vec![Self::new("token refused", Tone::Bad)],
            (false, _) => vec![Self::new("offline", Tone::Warn)],
            (true, true) => vec![online, Self::new("in sync", Tone::Good)],
            (true, false) => vec![online, Self::new("out of sync", Tone::Bad)],
        };
        badges.extend(machine.name_clash.then(|| Self::new("name clash", Tone::Bad)));
        badges
    }

    pub fn of_rule_on(machine: &MachineView, rule: &RuleOnMachine) -> Vec<Self> {
        let mut badges = vec![match (&rule.runs, rule.active) {
            _ if machine.refused => Self::new("token refused", Tone::Bad),
            _ if !machine.online => Self::new("offline", Tone::Warn),
            _ if rule.expired => Self::new("expired", Tone::Idle),
            (Runs::Canary { .. }, _) => Self::new("canary", Tone::Canary),
            (Runs::Unknown, _) => Self::new("connecting", Tone::Warn),
            (Runs::Nothing, _) => Self::new("not running", Tone::Idle),
            (_, true) => Self::new("enabled", Tone::Good),
            (_, false) => Self::new("disabled", Tone::Idle),
        }];
        badges
            .extend((machine.online && !rule.in_sync).then(|| Self::new("out of sync", Tone::Bad)));
        badges.extend(machine.name_clash.then(|| Self::new("name clash", Tone::Bad)));
        badges.extend(rule.is_on_fallback.then(|| Self::new("on fallback", Tone::Warn)));
        let held = |limit| Self::new(format!("held to {} at once", with_commas(limit)), Tone::Warn);
        badges.extend(rule.adaptive_limit().map(held));
        for breaker in &rule.breakers {
            let mut badge = Self::of_breaker(breaker.state);
            if rule.breakers.len() > 1 {
                badge.word = format!("limit {}: {}", breaker.limit.saturating_add(1), badge.word);
            }
            badges.push(badge);
        }
        badges.extend(Self::of_reported(rule.switch).filter(|_| rule.active));
        Self::under(&rule.switch, badges)
    }

    /// What machines report of a rule that its stored state does not say.
    fn of_status(stored: &StoredRule, status: &RuleStatus) -> Vec<Self> {
        let on = |state: &str, machines: usize, tone| {
            (machines > 0)
                .then(|| Self::new(format!("{state} on {}", count(machines, "machine")), tone))
        };
        let clocks = match stored.rule.as_ref().is_some_and(is_past) {
            true => on("still enforced", status.enforcing, Tone::Warn),
            false => on("expired", status.expired, Tone::Warn),
        };
        let breakers = on("breaker open", status.breakers_open, Tone::Bad)
            .or_else(|| on("breaker recovering", status.breakers_recovering, Tone::Warn))
            .or_else(|| status.has_breakers.then(|| Self::of_breaker(BreakerState::Closed)));
        let sync = on("out of sync", status.out_of_sync, Tone::Bad);
        let notices = on("not fully in force", status.hampered, Tone::Warn);
        let fallbacks = on("fallback", status.on_fallback, Tone::Warn);
        let proxies = on("untrusted proxy", status.behind_proxy, Tone::Warn);
        let limited = on("limiting", status.limited, Tone::Warn);
        [sync, fallbacks, notices, proxies, clocks, breakers, limited]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn of_adaptive(status: &AdaptiveStatus) -> Self {
        match status.state {
            AdaptiveState::KeepingUp => Self::new("keeping up", Tone::Good),
            AdaptiveState::Limiting => Self::new("limiting", Tone::Warn),
            AdaptiveState::LosingCalls => Self::new("losing calls", Tone::Bad),
            AdaptiveState::Monitor => Self::new("only watching", Tone::Monitor),
            AdaptiveState::Unknown => Self::new("unknown", Tone::Idle),
        }
    }

    pub fn of_switch(switch: &Switch) -> Self {
        match switch {
            Switch::On => Self::new("rules on", Tone::Good),
            Switch::Monitor => Self::new("monitor only", Tone::Monitor),
            Switch::Off => Self::new("rules off", Tone::Bad),
        }
    }

    /// A rule's badges under its app's switch, where none may pass for a rule in force.
    pub fn under(switch: &Switch, mut badges: Vec<Self>) -> Vec<Self> {
        let runs = |badge: &Self| badge.word.starts_with("enabled") || badge.tone == Tone::Canary;
        for badge in badges.iter_mut().filter(|badge| *switch != Switch::On && runs(badge)) {
            badge.tone = Tone::Idle;
        }
        badges
    }

    /// The switch as one machine reports it, which may lag behind the banner's.
    fn of_reported(switch: Switch) -> Option<Self> {
        match switch {
            Switch::On => None,
            Switch::Monitor => Some(Self::new("only monitors", Tone::Monitor)),
            Switch::Off => Some(Self::new("switched off", Tone::Bad)),
        }
    }

    fn of_breaker(state: BreakerState) -> Self {
        match state {
            BreakerState::Closed => Self::new("breaker closed", Tone::Good),
            BreakerState::Open => Self::new("breaker open", Tone::Bad),
            BreakerState::Recovering { phases: 1, .. } => Self::new("breaker probing", Tone::Warn),
            BreakerState::Recovering { phase, phases } => {
                Self::new(format!("breaker recovering, phase {phase} of {phases}"), Tone::Warn)
            }
        }
    }
}

/// Whether a rule has expired by the console's clock. Each agent goes by its own.
pub fn is_past(rule: &Rule) -> bool {
    rule.has_expired(std::time::SystemTime::now())
}

/// A moment as "5 minutes ago", with the exact time on hover.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ self.0 }}" title="{{ self.0.strftime("%F %T UTC") }}">{{ self.in_words() }}</time>"#
)]
pub struct Ago(Timestamp);

impl HtmlSafe for Ago {}

impl Ago {
    pub fn of(at: &Timestamp) -> Self {
        Self(*at)
    }

    fn in_words(&self) -> String {
        let seconds = usize::try_from(clock::now().duration_since(self.0).as_secs()).unwrap_or(0);
        let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
        match units.into_iter().find(|(size, _)| seconds >= *size) {
            Some((size, unit)) => format!("{} ago", count(seconds / size, unit)),
            None => "just now".to_owned(),
        }
    }
}

/// "1 machine", "2 machines".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(number as u64), if number == 1 { "" } else { "s" })
}

/// "web-1, web-2, and 40 that are offline".
pub fn machine_names(machines: &[MachineView]) -> String {
    let mut named = Vec::from_iter(machines);
    let offline = take_many_offline(&mut named, |machine| !machine.online);
    let named = names(named.iter().map(|machine| &machine.name));
    match offline {
        0 => named,
        _ if named.is_empty() => "all offline".to_owned(),
        _ => format!("{named}, and {} that are offline", with_commas(offline as u64)),
    }
}

/// "web-1, web-2", cut short for a large fleet.
pub fn names<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|it| it.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), with_commas(more as u64)),
    }
}

/// Enough of a random token to tell it from the few others on a page.
pub fn short(token: &str) -> String {
    token.chars().take(7).collect()
}

/// With as many decimals as are worth reading.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        ..0.095 => format!("{value:.2}"),
        ..9.95 => format!("{value:.1}"),
        _ => with_commas(value.round() as u64),
    }
}

/// Never rounds some to none, nor most to all.
pub fn percent(value: f64) -> String {
    match value {
        0.0 | 100.0.. => format!("{value:.0}%"),
        ..0.1 => "under 0.1%".to_owned(),
        99.5.. => "over 99%".to_owned(),
        _ => format!("{}%", figure(value)),
    }
}

/// `part` as a percentage of `whole`.
pub fn share(part: u64, whole: u64) -> String {
    percent(part as f64 * 100.0 / whole.max(1) as f64)
}
