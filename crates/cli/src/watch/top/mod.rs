//! `vramtrace top`. NVML and recordings are read on threads of their own, so keys always answer.

mod draw;
mod lines;
mod state;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEvent, KeyEventKind};
use ratatui::crossterm::{cursor, execute, terminal};
use signal_hook::consts::{SIGHUP, SIGSTOP, SIGTSTP};
use vramtrace_watch::Machine;

use super::{ENDING_SIGNALS, GpuOptions, monitor, on_signals};
use state::{Action, Reading, State};

const REDRAW_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "Keys: arrows select a process, Enter shows the source lines that hold its memory if it is being recorded (●), s sorts, r reverses, / filters, q quits.

Examples:
  vramtrace top
  vramtrace top --interval 200ms"
)]
pub struct Arguments {
    /// The time between readings
    #[arg(short, long, value_name = "TIME", value_parser = monitor::interval, default_value = "1s")]
    interval: Duration,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

enum Message {
    Reading(Reading),
    Key(KeyEvent),
    Signal(i32),
    Redraw,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let machine = arguments.gpus.open()?;
    ensure!(
        std::io::stdout().is_terminal(),
        "top needs a terminal: use `vramtrace gpus` or `vramtrace monitor`"
    );
    let (sender, messages) = mpsc::channel();
    let (interval, [of_signals, of_readings, of_keys]) =
        (arguments.interval, [(); 3].map(|()| sender.clone()));
    on_signals(ENDING_SIGNALS.into_iter().chain([SIGTSTP]), move |signal| {
        _ = of_signals.send(Message::Signal(signal))
    })?;

    // This also restores the terminal before a panic's message.
    let mut screen = ratatui::try_init().inspect_err(|_| leave()).context("cannot use this terminal")?;
    std::thread::spawn(move || read_gpus(machine, interval, &of_readings));
    std::thread::spawn(move || read_keys(&of_keys));
    let ending = show(&mut screen, State::new(interval, sender), &messages);
    leave();
    // Dropping it would complain on a terminal that has hung up.
    std::mem::forget(screen);
    if let Some(signal) = ending? {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the signal that ended it, if one did.
fn show(screen: &mut DefaultTerminal, mut state: State, messages: &Receiver<Message>) -> Result<Option<i32>> {
    // crossterm heeds it too, but resets the selection's highlight in place of each colour.
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    loop {
        screen.draw(|frame| {
            draw::all(frame, &mut state);
            if is_plain {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = ratatui::style::Color::Reset);
            }
        })?;
        // Drawing goes on without readings, to say that they have stopped.
        for message in messages.recv_timeout(REDRAW_INTERVAL).into_iter().chain(messages.try_iter()) {
            let action = match message {
                Message::Signal(SIGTSTP) => Action::Suspend,
                Message::Signal(signal) => return Ok(Some(signal)),
                Message::Key(key) => state.press(key),
                Message::Reading(reading) => {
                    state.add(reading);
                    Action::Stay
                }
                Message::Redraw => Action::Stay,
            };
            match action {
                Action::Quit => return Ok(None),
                Action::Suspend => suspend(screen)?,
                Action::Stay => {}
            }
        }
    }
}

fn leave() {
    // If the terminal has gone, there is nothing to restore.
    let _ = ratatui::try_restore();
    let _ = execute!(std::io::stdout(), cursor::Show);
}

/// Stops the whole job, as the terminal would have, so that the shell takes over until `fg`.
fn suspend(screen: &mut DefaultTerminal) -> Result<()> {
    leave();
    crate::record::signal_own_group(SIGSTOP);
    terminal::enable_raw_mode()?;
    execute!(std::io::stdout(), terminal::EnterAlternateScreen)?;
    // Unlike `clear`, this does not ask the terminal where its cursor is, which the key thread would swallow.
    Ok(screen.resize(screen.size()?.into())?)
}

fn read_gpus(mut machine: Machine, interval: Duration, out: &Sender<Message>) {
    loop {
        let look = machine.look_with_processes();
        let recorded = look.recorded_pids();
        if out.send(Message::Reading(Reading { look, recorded })).is_err() {
            return;
        }
        std::thread::sleep(interval);
    }
}

fn read_keys(out: &Sender<Message>) {
    while let Ok(event) = event::read() {
        let _ = out.send(match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => Message::Key(key),
            _ => Message::Redraw,
        });
    }
    let _ = out.send(Message::Signal(SIGHUP));
}
