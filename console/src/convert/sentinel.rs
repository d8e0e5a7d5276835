//! Sentinel 1.8's rules. Each kind has a file; this one holds what a rule must know of the others.

mod authority;
mod cluster;
mod common;
mod degrade;
mod flow;
mod gateway;
mod group;
mod parameter;
mod resource;
mod system;

use group::Groups;

use super::fields::Fields;
use super::{Kind, Source, UncheckedRule};

#[derive(Default)]
pub(super) struct Sentinel<'a> {
    groups: Groups<'a>,
    callers: flow::Callers,
    lists: authority::Lists,
    app: Option<String>,
}

impl<'a> Sentinel<'a> {
    /// Reads what rules refer to, so that the order of files does not matter.
    pub fn survey(sources: &'a [Source<'a>]) -> Self {
        let mut sentinel = Self::default();
        for source in sources {
            let object = source.object();
            let rule = Fields::of(source, &object);
            match source.kind {
                Some(Kind::ApiGroup) => sentinel.groups.define(source, &rule),
                Some(Kind::Flow) => {
                    if let (Some(resource), Some(caller)) = (rule.text("resource"), named(&rule)) {
                        sentinel.callers.entry(resource).or_default().insert(caller);
                    }
                }
                _ => {}
            }
        }
        sentinel
    }

    pub fn convert(&mut self, kind: Kind, rule: &Fields) -> Vec<UncheckedRule> {
        self.note_another_app(rule);
        let unchecked = match kind {
            Kind::Flow => flow::convert(rule, &self.groups, &self.callers),
            Kind::Degrade => degrade::convert(rule, &self.groups),
            Kind::Parameter => parameter::convert(rule, &self.groups),
            Kind::Authority => authority::convert(rule, &self.groups, &mut self.lists),
            Kind::Gateway => gateway::convert(rule, &self.groups),
            Kind::System => return system::convert(rule),
            Kind::ApiGroup | Kind::Guardian => None,
        };
        unchecked.into_iter().collect()
    }

    pub fn note_unused_groups(&self) {
        self.groups.note_unused();
    }

    fn note_another_app(&mut self, rule: &Fields) {
        let Some(app) = rule.text("app") else { return };
        let first = self.app.get_or_insert_with(|| app.clone());
        if *first != app {
            let why = format!("is {app:.64}, but joins the rules of {first:.64} in one app's file");
            rule.differs("app", why);
        }
    }
}

/// The caller in `limitApp`, unless that is one of its two keywords.
fn named(rule: &Fields) -> Option<String> {
    rule.text("limitApp").filter(|name| name != "default" && name != "other")
}
