//! `vramtrace completions` and `vramtrace man`, both made from the definitions of the arguments.

use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::terminal;

const CLOSING_SECTIONS: [(&str, &str); 2] = [
    (
        "FILES",
        "record and simulate unpack their libraries into $XDG_CACHE_HOME/vramtrace, or ~/.cache/vramtrace, \
        or a private temporary folder. They can be deleted when nothing is being recorded.",
    ),
    (
        "EXIT STATUS",
        "0 if all is well, 1 if a check failed, 2 for bad usage or unreadable input, and 3 if there is not \
        enough evidence to judge. record and simulate exit as their program did.",
    ),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(vramtrace completions bash)   # in ~/.bashrc
  vramtrace completions fish | source    # in config.fish")]
pub struct Completions {
    shell: Shell,
}

pub fn completions(arguments: &Completions, command: &Command) -> Result<ExitCode> {
    // The generator would offer the hidden commands too.
    let mut shown =
        Command::new("vramtrace").version(env!("CARGO_PKG_VERSION")).subcommands(visible(command).cloned());
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut shown, "vramtrace", &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub fn man(command: &Command) -> Result<ExitCode> {
    let (front, mut page) = (Man::new(command.clone()), Vec::new());
    front.render_title(&mut page)?;
    front.render_name_section(&mut page)?;
    front.render_synopsis_section(&mut page)?;
    let mut roff = Roff::new();
    for subcommand in visible(command) {
        let name = format!("vramtrace {}", subcommand.get_name());
        // The examples are not wrapped, as the rest of a comment would look like a command.
        let options = subcommand.clone().bin_name(&name).term_width(72).after_help(None).render_help();
        let help = format!("{options}\n{}", subcommand.get_after_help().cloned().unwrap_or_default());
        roff.control("SH", [&*name.to_uppercase()]).control("nf", []);
        help.lines().for_each(|line| _ = roff.text([roman(line)]));
        roff.control("fi", []);
    }
    for (title, text) in CLOSING_SECTIONS {
        roff.control("SH", [title]).text([roman(text)]);
    }
    roff.to_writer(&mut page)?;
    print(&page)
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set())
}

fn print(text: &[u8]) -> Result<ExitCode> {
    Ok(terminal::print(&String::from_utf8_lossy(text)).map(|()| ExitCode::SUCCESS)?)
}
