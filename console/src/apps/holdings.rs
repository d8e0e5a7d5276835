//! All that goes when an app is removed.

use std::sync::Arc;

use crate::model::error::{Error, Result, quoted};
use crate::model::secret::digest;
use crate::model::{Account, App, Kind, StoredRule};
use crate::webhooks::WebhookView;

pub(crate) struct Holdings {
    pub app: Arc<App>,
    /// Those whose apps name this one. Those that have all apps lose nothing.
    pub accounts: Vec<(Kind, Account)>,
    pub webhooks: Vec<WebhookView>,
}

impl Holdings {
    pub fn version(&self) -> String {
        let App { rules, behaviors, tokens, .. } = &*self.app;
        let parts = (rules.values().map(|stored| &stored.revision))
            .chain(behaviors.keys())
            .chain(tokens.keys())
            .chain(self.accounts.iter().map(|(_, account)| &account.id))
            .chain(self.webhooks.iter().map(|hook| &hook.id));
        digest(&Vec::from_iter(parts.map(String::as_str)).join("\n"))
    }

    /// The rules that are enabled or have a canary, in name order.
    pub fn obstacles(&self) -> Vec<&StoredRule> {
        let mut rules = Vec::from_iter(self.app.rules.values().map(Arc::as_ref));
        rules.retain(|it| it.enabled_anywhere() || it.open_canaries().next().is_some());
        rules.sort_by_key(|stored| &stored.name);
        rules
    }

    /// A removal cannot be undone, so it must not be what takes a service's protection away.
    pub(super) fn check_unused(&self) -> Result<()> {
        match quoted(self.obstacles().iter().map(|stored| &stored.name)) {
            names if names.is_empty() => Ok(()),
            names => Err(Error::InUse(format!(
                "The app cannot be removed while a rule is enabled or has a canary. Disable {names} \
                 first."
            ))),
        }
    }
}
