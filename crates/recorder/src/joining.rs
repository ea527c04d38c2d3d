//! Begins and ends a recording of a process that uses CUDA already. Its end leaves no hook behind.

use crate::capture::frameworks;
use crate::capture::hooks::dispatch;
use crate::driver::forget_handles;
use crate::session::{Origin, Plan, Start};
use crate::settings::Settings;
use crate::{lifecycle, reentry};

/// The driver's hooks must be in place. False if there is too little memory, in which case they are taken out.
pub fn begin(settings: Settings, origin: Origin) -> bool {
    static UNHOOK: fn() = dispatch::unhook;
    // Streams and contexts have come and gone unseen.
    forget_handles();
    frameworks::join();
    let plan = Plan { settings, start: Start::Joined { lost_hook: dispatch::lost_hook }, origin };
    let Some(session) = lifecycle::join(plan, &UNHOOK) else {
        end();
        return false;
    };
    let has_entered = reentry::enter();
    dispatch::watch_active_devices(session.shared());
    if has_entered {
        reentry::leave();
    }
    session.demand_sample();
    true
}

pub fn end() {
    // The hooks go last, or an allocation could be seen and its free missed.
    lifecycle::leave();
    dispatch::unhook();
    frameworks::leave();
}
