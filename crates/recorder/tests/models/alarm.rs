//! The alarm loses no wake-up.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::session::alarm::Alarm;
use crate::sync::AtomicBool;
use crate::{check, spawn};

#[test]
fn the_sleeper_wakes_and_sees_what_each_ringer_did_before() {
    check(3, || {
        let shared = Rc::new((Alarm::default(), [AtomicBool::new(false), AtomicBool::new(false)]));
        let ringers = [0, 1].map(|ringer| {
            spawn(&shared, move |(alarm, is_done)| {
                is_done[ringer].store(true, Relaxed);
                alarm.ring();
            })
        });
        while !shared.1.iter().all(|is_done| is_done.load(Relaxed)) {
            shared.0.sleep(Duration::MAX);
        }
        ringers.into_iter().for_each(|ringer| ringer.join().unwrap());
    });
}
