//! What the page says before a change to a rule is made, and afterwards.

use tidegate_shared::file::{Labels, has_labels, spell_labels};

use super::{RuleChange, RuleVerb};
use crate::apps::commands::WrittenRule;
use crate::apps::queries::RuleView;
use crate::web::pages::layout::{Flash, Tone, count, is_past, names};

const EXPIRED: &str =
    "This rule has expired, so no machine enforces it, enabled or not, until you edit its expiry.";

impl RuleChange {
    /// The button, the question, and what will follow.
    pub(super) fn label_setting_in_words(
        &self,
        view: &RuleView,
        labels: &Labels,
    ) -> (String, String, String) {
        let (verb, consequence) = match self.verb {
            RuleVerb::Enable if view.stored.rule.as_ref().is_some_and(is_past) => {
                ("Enable", "This stores the setting.")
            }
            RuleVerb::Enable => (
                "Enable",
                "Machines with these labels enforce it, and so will those that come later.",
            ),
            RuleVerb::Disable => (
                "Disable",
                "Machines with these labels stop enforcing it and drop its canary. Those that \
                 come later do not enforce it either.",
            ),
            _ => (
                "Clear the setting of",
                "Machines with these labels go by the rule's other settings. Where that disables \
                 it, its canary ends.",
            ),
        };
        let mut matching = view.machines.iter().filter(|(it, _)| has_labels(&it.labels, labels));
        let own = matching.clone().filter(|(_, rule)| rule.own_setting);
        let remark = match names(own.map(|(machine, _)| &machine.name)) {
            _ if matching.next().is_none() => " No machine has these labels now.".to_owned(),
            own if own.is_empty() => own,
            own => format!(" A machine's own setting comes first, so nothing changes on {own}."),
        };
        let question = format!("{verb} “{}” where {}?", view.stored.name, spell_labels(labels));
        let button = match self.verb {
            RuleVerb::Clear => "Clear the setting".to_owned(),
            _ => format!("{verb} by label"),
        };
        (button, question, format!("{consequence}{remark}"))
    }

    /// The same, for any other change.
    pub(super) fn in_words(
        &self,
        view: &RuleView,
        outcome: Option<&WrittenRule>,
    ) -> (String, String, String) {
        let withdrawn = outcome.filter(|it| it.changed && self.verb == RuleVerb::Withdraw);
        let reach = match withdrawn.map(|it| &it.canary_ended_on).or(self.machines.as_ref()) {
            None => "all machines".to_owned(),
            Some(chosen) => count(chosen.len(), "machine"),
        };
        let (verb, subject, preposition) = match self.verb {
            RuleVerb::Enable => ("Enable", "", "on"),
            RuleVerb::Disable => ("Disable", "", "on"),
            RuleVerb::Clear => ("Clear", "the own setting of ", "on"),
            RuleVerb::Withdraw => ("Withdraw", "the canary of ", "from"),
            RuleVerb::Promote => ("Promote", "the canary of ", "to"),
            RuleVerb::Delete => ("Delete", "", "from"),
        };
        let settings = &view.stored.settings;
        let consequence = match (self.verb, self.machines.is_some()) {
            (RuleVerb::Enable, _) if view.stored.rule.as_ref().is_some_and(is_past) => {
                "This stores the setting."
            }
            (RuleVerb::Enable, false) => {
                "Every machine enforces it, and so will those that connect later. Canaries go \
                 on running."
            }
            (RuleVerb::Enable, true) => "These machines enforce it. The others stay as they are.",
            (RuleVerb::Disable, false) => {
                "No machine enforces it any more, nor will one that connects later."
            }
            (RuleVerb::Disable, true) => {
                "These machines stop enforcing it, and drop its canary if they run one. The \
                 others stay as they are."
            }
            (RuleVerb::Clear, _) => {
                "These machines go by the rule's label settings, or else by its setting for all. \
                 Where that disables it, its canary ends."
            }
            (RuleVerb::Withdraw, _) => {
                "These machines go back to the stored rule, if it is enabled there. A canary is \
                 stored nowhere, so its content goes with the last machine that runs it."
            }
            (RuleVerb::Promote, _) if settings.enabled || settings.by_label.any_says(true) => {
                "It becomes the stored rule, and every canary of the rule ends. The canary's \
                 machines go on running it. Any other where the rule is disabled stays so."
            }
            (RuleVerb::Promote, _) if !settings.by_label.is_empty() => {
                "It becomes the stored rule, and is enabled except where a label setting disables \
                 it. The canary's machines go on running it. Every canary of the rule ends."
            }
            (RuleVerb::Promote, _) => {
                "It becomes the stored rule, and is enabled on every machine. Every canary of \
                 the rule ends."
            }
            (RuleVerb::Delete, _) => "The rule leaves every machine, and its canaries end.",
        };
        let question = format!("{verb} {subject}“{}” {preposition} {reach}?", view.stored.name);
        let mut consequence = consequence.to_owned();
        let is_switch = matches!(self.verb, RuleVerb::Enable | RuleVerb::Disable);
        if is_switch && self.machines.is_none() && !settings.by_label.is_empty() {
            let cleared = Vec::from_iter(settings.by_label.iter().map(ToString::to_string));
            consequence += &format!(" These label settings go: {}.", cleared.join("; "));
        }
        if is_switch && self.machines.is_none() && !settings.machines.is_empty() {
            consequence += &format!(
                " These machines lose their own setting: {}.",
                names(settings.machines.keys())
            );
        }
        (format!("{verb} {preposition} {reach}"), question, consequence)
    }

    pub(super) fn warning(&self, outcome: &WrittenRule) -> Option<String> {
        let is_to_run = matches!(self.verb, RuleVerb::Enable | RuleVerb::Promote);
        (is_to_run && outcome.stored.rule.as_ref().is_some_and(is_past)).then(|| EXPIRED.to_owned())
    }

    /// Why the change does nothing to the rule `name`.
    pub(super) fn why_idle(&self, name: &str) -> String {
        let place = self.place();
        match self.verb {
            RuleVerb::Enable => format!("“{name}” is already enabled{place}."),
            RuleVerb::Disable => format!("“{name}” is already disabled{place}."),
            RuleVerb::Clear => format!("“{name}” has no setting to clear{place}."),
            _ => format!("There is no canary of “{name}”{place}."),
        }
    }

    /// What was done.
    pub(super) fn report(&self, mut outcome: WrittenRule) -> Flash {
        let name = &outcome.stored.name;
        if !outcome.changed {
            let message = format!("Nothing changed. {}", self.why_idle(name));
            return Flash { tone: Tone::Warn, ..Flash::done(message) };
        }
        let done = match self.verb {
            RuleVerb::Enable => "Enabled",
            RuleVerb::Disable => "Disabled",
            RuleVerb::Clear => "Cleared the setting of",
            RuleVerb::Withdraw => "Withdrew the canary of",
            RuleVerb::Promote => "Promoted the canary of",
            RuleVerb::Delete => "Deleted",
        };
        let mut place = self.place();
        if self.verb == RuleVerb::Withdraw {
            let (had, chosen) = (&outcome.canary_ended_on, self.machines.iter().flatten());
            outcome.delivery.retain(|machine, _| had.contains(machine));
            place = match names(chosen.filter(|machine| !had.contains(*machine))) {
                others if others.is_empty() => place,
                others => format!(" on {}. There was none on {others}", names(had)),
            };
        } else if !outcome.overruled.is_empty() {
            let own = names(&outcome.overruled);
            place += &format!(", but not on {own}: a machine's own setting comes first");
        }
        Flash::delivered(format!("{done} “{name}”{place}."), outcome.delivery)
    }

    fn place(&self) -> String {
        match (&self.machines, &self.labels) {
            (Some(machines), _) => format!(" on {}", names(machines)),
            (_, Some(labels)) => format!(" where {}", spell_labels(labels)),
            _ => String::new(),
        }
    }
}
