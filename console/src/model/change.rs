//! One write to an app. Its audit events are read off the two states, so no write can omit them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::differences::differences;
use super::{App, AuditAction, Ending, Event, StoredRule};

pub(crate) struct Change<'a> {
    pub before: &'a App,
    pub after: &'a App,
    pub actor: &'a str,
    pub now: Timestamp,
    /// What to call the change, if the two states cannot tell.
    pub action: Option<AuditAction>,
    /// Machines to forget.
    pub forget: &'a BTreeSet<String>,
    /// Of a rules file's changes.
    pub summary: Option<Value>,
    /// The id of the rule under which a value is reset, and the value's tag.
    pub reset: Option<(String, String)>,
}

impl Change<'_> {
    /// In the order to store them, which puts a change above its side effects in a history. They
    /// are made one at a time, since those of a large file would take far more memory than its rules.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.of_rules().chain(self.of_the_rest()).chain(self.summary_event())
    }

    /// What to tell others. A rules file is one change, however many rules it touches.
    pub fn news(&self) -> Vec<Event> {
        self.summary_event().map_or_else(|| self.events().collect(), |summary| vec![summary])
    }

    fn of_rules(&self) -> impl Iterator<Item = Event> {
        let Self { before, after, .. } = *self;
        let mut rules = differences(&before.rules, &after.rules, Arc::ptr_eq);
        let renames =
            rules.iter().filter_map(|(_, old, new)| Some((&*(*old)?.name, &*(*new)?.name)));
        let renames = BTreeMap::from_iter(renames.filter(|(old, new)| old != new));
        // The new name of a rule that this one lists, if that is why it changed.
        let followed = move |old: Option<&Arc<StoredRule>>| {
            let listing = old.filter(|_| self.summary.is_none() && !renames.is_empty())?;
            listing.rule.as_ref()?.dependencies().find_map(|name| renames.get(name).copied())
        };
        rules.sort_by_key(|(_, old, _)| followed(*old).is_none());
        rules.into_iter().flat_map(move |(id, old, new)| {
            let follows = followed(old);
            let (old, new) = (old.map(Arc::as_ref), new.map(Arc::as_ref));
            let canaries = new.map(|new| self.of_canaries(old, new)).unwrap_or_default();
            // A rule that is born as a canary has no content to record.
            let is_only_tried = old.is_none() && !canaries.is_empty();
            let own = self.of_rule(old, new).filter(|_| !is_only_tried);
            let own = match follows {
                Some(renamed) => own.map(|event| following(event, renamed)),
                None => own,
            };
            let of_rule = move |event| Event { rule_id: Some(id.clone()), ..event };
            canaries.into_iter().chain(own).map(of_rule)
        })
    }

    fn of_the_rest(&self) -> Vec<Event> {
        let (Self { before, after, .. }, mut events) = (self, Vec::new());
        for (name, old, new) in differences(&before.behaviors, &after.behaviors, PartialEq::eq) {
            let action = match (old, new) {
                (None, _) => AuditAction::BehaviorCreate,
                (_, None) => AuditAction::BehaviorDelete,
                _ => AuditAction::BehaviorUpdate,
            };
            let [old, new] = [old, new].map(|it| it.map(|action| json!({"action": **action})));
            events.push(self.event(action, name).between(old, new));
        }
        for (id, old, new) in differences(&before.tokens, &after.tokens, PartialEq::eq) {
            events.extend(old.is_none().then(|| self.event(AuditAction::AgentTokenCreate, id)));
            events.extend(new.is_none().then(|| self.event(AuditAction::AgentTokenDelete, id)));
        }
        if before.switch != after.switch {
            let [old, new] = [before, after].map(|it| Some(json!({"state": it.switch})));
            events.push(self.event(AuditAction::AppSwitch, &after.name).between(old, new));
        }
        events.extend(self.of_forgetting());
        events.extend(self.of_reset());
        events
    }

    fn summary_event(&self) -> Option<Event> {
        let action = if self.is_undo() { AuditAction::AppUndo } else { AuditAction::AppApply };
        Some(self.event(action, &self.after.name).between(None, Some(self.summary.clone()?)))
    }

    fn is_undo(&self) -> bool {
        self.action == Some(AuditAction::RuleUndo)
    }

    fn of_rule(&self, old: Option<&StoredRule>, new: Option<&StoredRule>) -> Option<Event> {
        let action = match (old, new) {
            (None, _) if self.is_undo() => AuditAction::RuleRestore,
            (None, _) => self.action.unwrap_or(AuditAction::RuleCreate),
            (_, None) => AuditAction::RuleDelete,
            (Some(old), Some(new)) if old.revision == new.revision => {
                return self.of_switches(old, new);
            }
            _ => self.action.unwrap_or(AuditAction::RuleUpdate),
        };
        Some(self.event(action, &new.or(old)?.name).between(old.map(whole), new.map(whole)))
    }

    fn of_switches(&self, old: &StoredRule, new: &StoredRule) -> Option<Event> {
        let (name, old, new) = (&new.name, &old.settings, &new.settings);
        // A forgotten machine's settings are in its own event.
        if old == new || !self.forget.is_empty() {
            return None;
        }
        if self.is_undo() {
            let event = self.event(AuditAction::RuleUndo, name);
            return Some(event.between(Some(json!(old)), Some(json!(new))));
        }
        let (mut after, mut enabled) = (json!(new), new.enabled);
        let is_cleared = self.action == Some(AuditAction::RuleClear);
        let mut own = differences(&old.machines, &new.machines, PartialEq::eq);
        own.retain(|(_, _, set)| set.is_some() || is_cleared);
        let cleared = old.by_label.iter().filter(|it| new.by_label.of_labels(&it.labels).is_none());
        let by_label = match (is_cleared, &Vec::from_iter(cleared)[..]) {
            _ if self.summary.is_some() || old.by_label == new.by_label => None,
            (true, [only]) => Some(*only),
            (true, _) => None,
            (false, _) => new.by_label.last(),
        };
        if let (Some(setting), []) = (by_label, &own[..]) {
            (after["labels"], enabled) = (json!(setting.labels), setting.enabled);
        } else if let [(_, _, set), ..] = own[..]
            && old.by_label == new.by_label
        {
            after["only"] = own.iter().map(|(machine, ..)| machine.as_str()).collect();
            enabled = set == Some(&true);
        }
        let action = match enabled {
            _ if is_cleared => AuditAction::RuleClear,
            _ if self.summary.is_some() && old.enabled == new.enabled => AuditAction::RuleUpdate,
            true => AuditAction::RuleEnable,
            false => AuditAction::RuleDisable,
        };
        Some(self.event(action, name).between(Some(json!(old)), Some(after)))
    }

    /// One event for all the machines on which the same thing happened to one push.
    fn of_canaries(&self, old: Option<&StoredRule>, new: &StoredRule) -> Vec<Event> {
        let mut groups: Vec<(_, BTreeSet<&str>)> = Vec::new();
        for (key, record) in &new.canaries {
            let was = old.and_then(|old| old.canaries.get(key));
            let ending = record.ended.map(|(why, _)| why);
            let action = match ending {
                _ if was.is_some_and(|was| was.ended == record.ended) => continue,
                // The promotion, or the newer push, has an event of its own.
                Some(Ending::Promoted | Ending::Replaced) => continue,
                Some(Ending::Withdrawn) => AuditAction::CanaryWithdraw,
                Some(_) => AuditAction::CanaryEnd,
                None if was.is_some() => AuditAction::CanaryResume,
                None => AuditAction::CanaryStart,
            };
            let group = (action, &key.token, ending);
            match groups.iter_mut().find(|(other, _)| *other == group) {
                Some((_, machines)) => drop(machines.insert(&key.machine)),
                None => groups.push((group, BTreeSet::from([key.machine.as_str()]))),
            }
        }
        let event = |((action, token, ending), machines): ((_, _, Option<Ending>), _)| {
            let mut after = json!({"canary": token, "machines": machines});
            if let Some(why) = ending {
                after["reason"] = json!(why);
            }
            self.event(action, &new.name).between(None, Some(after))
        };
        groups.into_iter().map(event).collect()
    }

    fn of_forgetting(&self) -> Vec<Event> {
        let mut settings = BTreeMap::<_, BTreeMap<_, _>>::new();
        for stored in self.before.rules.values().filter(|_| !self.forget.is_empty()) {
            for (machine, enabled) in &stored.settings.machines {
                settings.entry(machine).or_default().insert(&stored.name, enabled);
            }
        }
        let event = |machine: &String| {
            let before = settings.get(machine).map(|own| json!({"rules": own}));
            self.event(AuditAction::MachineForget, machine).between(before, None)
        };
        self.forget.iter().map(event).collect()
    }

    fn of_reset(&self) -> Option<Event> {
        let (id, tag) = self.reset.as_ref()?;
        let event = self.event(AuditAction::KeyReset, &self.after.rules.get(id)?.name);
        Some(Event { rule_id: Some(id.clone()), ..event.between(None, Some(json!({"tag": tag}))) })
    }

    fn event(&self, action: AuditAction, subject: &str) -> Event {
        Event { at: self.now, ..Event::new(self.actor, action, subject).in_app(&self.after.name) }
    }
}

fn following(mut event: Event, renamed: &str) -> Event {
    event.after.iter_mut().for_each(|after| after["follows"] = renamed.into());
    Event { action: AuditAction::RuleUpdate, ..event }
}

fn whole(stored: &StoredRule) -> Value {
    let mut whole = json!(stored.settings);
    (whole["revision"], whole["rule"]) = (json!(stored.revision), json!(stored.rule));
    whole
}
