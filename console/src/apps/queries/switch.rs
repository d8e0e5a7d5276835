//! The app's switch, and the machines that may not be following it.

use tidegate_shared::protocol::Switch;

use crate::fleet::Hub;

/// The switch as it is set, and in name order the machines that may be on another setting.
pub(crate) fn switch(hub: &Hub) -> (Switch, Vec<String>) {
    hub.read(|live| {
        let set = live.app.switch;
        // An agent runs its rules until it is told otherwise.
        let behind = (live.machines.iter().filter(|(_, machine)| !machine.has_stopped()))
            .filter(|(_, machine)| machine.last_switch().unwrap_or(Switch::On) != set);
        (set, behind.map(|(name, _)| name.clone()).collect())
    })
}
