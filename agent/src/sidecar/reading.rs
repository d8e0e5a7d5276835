//! Reads a described call as an agent would, for the console's tester.

use tidegate_shared::call::Call;
use tidegate_shared::description::Description;
use tidegate_shared::protocol::HeaderSettings;

use crate::StartError;
use crate::http::{RequestKind, WebOptions, WebSettings};

/// One call, as agents with some settings read it.
pub struct Reading<'a> {
    description: &'a Description,
    settings: WebSettings,
    /// The path of a gRPC request.
    method_path: Option<String>,
}

impl<'a> Reading<'a> {
    /// No header makes it a load test, since the console is not told the value that would.
    pub fn new(description: &'a Description, told: &HeaderSettings) -> Result<Self, StartError> {
        let settings = WebSettings::new(&WebOptions {
            trusted_proxies: told.trusted_proxies.clone(),
            caller_header: told.caller.clone(),
            entry_header: told.entry.clone(),
            ..WebOptions::default()
        })?;
        let method_path = (description.call().request())
            .filter(|web| web.method == "POST" && RequestKind::named_in(web.headers()).is_some())
            .map(|web| web.path().to_owned());
        Ok(Self { description, settings, method_path })
    }

    pub fn call(&self) -> Call<'_> {
        let headers = self.description.headers();
        let call = self.settings.complete(self.description.call(), headers);
        match &self.method_path {
            Some(path) => WebSettings::as_method_call(call, headers, path),
            None => call,
        }
    }
}
