//! What `top` knows, and what the keys do to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::Sender;
use std::time::Duration;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use vramtrace_watch::growing::Histories;
use vramtrace_watch::{GpuProcess, Look};

use super::Message;
use super::lines::Lines;

/// Wider than any graph.
const HISTORY: usize = 512;
const PAGE: isize = 10;

pub struct Reading {
    pub look: Look,
    /// The processes that are writing a snapshot.
    pub recorded: BTreeSet<u32>,
}

pub enum Action {
    Stay,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Memory,
    Pid,
    Gpu,
    User,
    Command,
}

/// Percentages of memory used and of time busy, the newest first.
pub type History = VecDeque<[Option<u64>; 2]>;

pub struct State {
    pub reading: Option<Reading>,
    pub histories: BTreeMap<u32, History>,
    pub growth: Histories,
    pub interval: Duration,
    pub order: Order,
    pub is_reversed: bool,
    pub filter: String,
    pub is_typing: bool,
    pub table: TableState,
    /// The GPU and the process, so that it stays selected as the rows move.
    selected: Option<(u32, u32)>,
    pub lines: Option<Lines>,
    messages: Sender<Message>,
}

impl State {
    pub fn new(interval: Duration, messages: Sender<Message>) -> Self {
        Self {
            reading: None,
            histories: BTreeMap::new(),
            growth: Histories::default(),
            interval,
            order: Order::Memory,
            is_reversed: false,
            filter: String::new(),
            is_typing: false,
            table: TableState::default(),
            selected: None,
            lines: None,
            messages,
        }
    }

    pub fn add(&mut self, reading: Reading) {
        for gpu in &reading.look.gpus {
            let history = self.histories.entry(gpu.status.index).or_default();
            history.push_front([
                gpu.used_share().map(|share| (share * 100.0).ceil() as u64),
                gpu.status.utilisation_percent.map(u64::from),
            ]);
            history.truncate(HISTORY);
        }
        self.growth.add(&reading.look);
        self.reading = Some(reading);
    }

    /// Those that pass the filter, in order, each with its GPU.
    pub fn rows(&self) -> Vec<(u32, &GpuProcess)> {
        let gpus = self.reading.iter().flat_map(|reading| &reading.look.gpus);
        let mut rows: Vec<_> =
            gpus.flat_map(|gpu| gpu.processes().iter().map(|process| (gpu.status.index, process))).collect();
        let filter = self.filter.to_lowercase();
        rows.retain(|(gpu, process)| {
            let (user, command) = process.user_and_command();
            let text = format!("{} gpu:{gpu} {user} {command}", process.pid).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        });
        match self.order {
            Order::Memory => rows.sort_by_key(|(_, process)| Reverse(process.used)),
            Order::Pid => rows.sort_by_key(|(_, process)| process.pid),
            Order::Gpu => {}
            Order::User => rows.sort_by_key(|(_, process)| process.user_and_command().0),
            Order::Command => rows.sort_by_key(|(_, process)| process.user_and_command().1),
        }
        if self.is_reversed {
            rows.reverse();
        }
        rows
    }

    /// The first row, unless another has been chosen and is still there.
    pub fn selected_row(&self) -> usize {
        self.rows().iter().position(|(gpu, process)| Some((*gpu, process.pid)) == self.selected).unwrap_or(0)
    }

    pub fn press(&mut self, key: KeyEvent) -> Action {
        match key.code {
            KeyCode::Char('c' | '\\') if key.modifiers == KeyModifiers::CONTROL => return Action::Quit,
            KeyCode::Char('z') if key.modifiers == KeyModifiers::CONTROL => return Action::Suspend,
            KeyCode::Char(character) if self.is_typing => self.filter.push(character),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Char('q') => return Action::Quit,
            KeyCode::Enter | KeyCode::Esc if self.lines.is_some() => self.lines = None,
            _ if self.lines.is_some() => {}
            KeyCode::Esc => (self.filter, self.is_typing) = (String::new(), false),
            KeyCode::Enter => self.open_lines(),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('r') => self.is_reversed ^= true,
            KeyCode::Char('s') => {
                self.order =
                    [Order::Pid, Order::Gpu, Order::User, Order::Command, Order::Memory][self.order as usize]
            }
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp => self.step(-PAGE),
            KeyCode::PageDown => self.step(PAGE),
            KeyCode::Home => self.step(isize::MIN),
            KeyCode::End => self.step(isize::MAX),
            _ => {}
        }
        Action::Stay
    }

    fn step(&mut self, by: isize) {
        let rows = self.rows();
        let row = rows.get(self.selected_row().saturating_add_signed(by)).or(rows.last());
        self.selected = row.map(|(gpu, process)| (*gpu, process.pid));
    }

    fn open_lines(&mut self) {
        self.step(0);
        let messages = self.messages.clone();
        let follow = |(_, process): &(u32, &GpuProcess)| {
            Lines::follow(process, self.interval, move || _ = messages.send(Message::Redraw))
        };
        self.lines = self.rows().get(self.selected_row()).map(follow);
    }
}
