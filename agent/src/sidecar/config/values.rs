//! Reads the values of flags, and keeps secrets out of the errors.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// clap quotes what it could not read. A secret can be in that: as the value of its own flag, in
/// a URL, or astray where a space was typed for an `=`.
pub fn hide_secrets(mut error: clap::Error, command: &clap::Command) -> clap::Error {
    let text = |kind| error.get(kind).map(ContextValue::to_string).unwrap_or_default();
    let (argument, value) = (text(ContextKind::InvalidArg), text(ContextKind::InvalidValue));
    let is_secret = |known: &clap::Arg| {
        let flag = known.get_long().map(|name| format!("--{name} "));
        known.is_hide_env_values_set() && flag.is_some_and(|flag| argument.starts_with(&flag))
    };
    let hidden = ContextValue::String("…".to_owned());
    if error.kind() == ErrorKind::UnknownArgument && !argument.starts_with('-') {
        error.insert(ContextKind::InvalidArg, hidden);
    } else if error.kind() == ErrorKind::InvalidSubcommand {
        error.insert(ContextKind::InvalidSubcommand, hidden);
    } else if value.contains('@')
        || (!value.is_empty() && arguments(command).into_iter().any(is_secret))
    {
        error.insert(ContextKind::InvalidValue, hidden);
    }
    error
}

fn arguments(command: &clap::Command) -> Vec<&clap::Arg> {
    command.get_arguments().chain(command.get_subcommands().flat_map(arguments)).collect()
}

pub(super) fn millis(text: &str) -> Result<Duration, &'static str> {
    let ms = text.trim().parse::<u32>().ok().filter(|ms| *ms > 0);
    ms.map(|ms| Duration::from_millis(ms.into()))
        .ok_or("give a whole number of milliseconds, 1 or more")
}

pub(super) fn mebibytes(text: &str) -> Result<u32, &'static str> {
    let mib = text.trim().parse().ok().filter(|mib| (1..=1 << 20).contains(mib));
    mib.ok_or("give a whole number of MiB, from 1 to 1048576, such as 512")
}

pub(super) fn cpus(text: &str) -> Result<f64, &'static str> {
    let cpus = text.trim().parse().ok().filter(|cpus| (0.001..=100_000.0).contains(cpus));
    cpus.ok_or("give a number of CPUs from 0.001 to 100000, such as 2 or 0.5")
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.trim().to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or("give an address and a port, such as 127.0.0.1:8080")
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let named = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = named.ok_or("give a name, then =, then a value")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// A password can hold an `=`, and a store's name is quoted in messages.
pub(super) fn store(text: &str) -> Result<(String, String), &'static str> {
    let named = pair(text).ok().filter(|(name, _)| !name.contains("://"));
    named.ok_or("give a name, then =, then a URL, as in jobs=redis://127.0.0.1:6379")
}
