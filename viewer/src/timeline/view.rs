//! The span of time that is in view, and how it maps to the screen.

use egui::Rect;
use vramtrace_format::{Bytes, Clock, Nanos};

const MIN_SPAN_NS: f64 = 200.0;

/// In nanoseconds. `None` for the whole run, however long that gets.
#[derive(Clone, Copy, Default)]
pub struct View(Option<(f64, f64)>);

impl View {
    pub fn span(self, duration: Nanos) -> (f64, f64) {
        self.0.unwrap_or((0.0, (duration.0 as f64).max(MIN_SPAN_NS)))
    }

    pub fn is_whole(self) -> bool {
        self.0.is_none()
    }

    /// Keeps it within the run.
    pub fn show(&mut self, start: f64, length: f64, duration: Nanos) {
        let (length, end) = (length.max(MIN_SPAN_NS), duration.0 as f64);
        self.0 = (length < end).then(|| start.clamp(0.0, end - length)).map(|start| (start, start + length));
    }

    /// `anchor` is the share of the width that stays where it is.
    pub fn zoom(&mut self, factor: f64, anchor: f64, duration: Nanos) {
        let (start, end) = self.span(duration);
        let length = ((end - start) / factor).max(MIN_SPAN_NS);
        self.show(start + (end - start - length) * anchor, length, duration);
    }

    /// By a share of the width.
    pub fn pan(&mut self, share: f64, duration: Nanos) {
        let (start, end) = self.span(duration);
        self.show(start + (end - start) * share, end - start, duration);
    }
}

/// A rectangle of the screen, with time across it and bytes up it.
#[derive(Clone, Copy)]
pub struct Plot {
    pub rect: Rect,
    pub clock: Clock,
    pub start: f64,
    pub end: f64,
    pub bottom: f64,
    pub top: f64,
}

impl Plot {
    /// Far enough outside to be clipped, and no farther than `f32` can draw.
    pub fn x(&self, time: Nanos) -> f32 {
        let share = ((time.0 as f64 - self.start) / (self.end - self.start)).clamp(-1.0, 2.0);
        self.rect.left() + self.rect.width() * share as f32
    }

    pub fn y(&self, size: Bytes) -> f32 {
        let share = ((size.0 as f64 - self.bottom) / (self.top - self.bottom)).clamp(-1.0, 2.0);
        self.rect.bottom() - self.rect.height() * share as f32
    }

    pub fn share_at(&self, x: f32) -> f64 {
        f64::from((x - self.rect.left()) / self.rect.width()).clamp(0.0, 1.0)
    }

    pub fn time_at(&self, x: f32) -> Nanos {
        Nanos((self.start + (self.end - self.start) * self.share_at(x)).round() as u64)
    }

    pub fn from(&self) -> Nanos {
        Nanos(self.start as u64)
    }

    pub fn to(&self) -> Nanos {
        Nanos(self.end.ceil() as u64)
    }
}
