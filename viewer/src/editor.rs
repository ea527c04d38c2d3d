//! Opens a line in the user's editor. No shell is involved, so a path stays a path.

use std::path::Path;
use std::process::{Command, Stdio};

/// Those that have a window of their own, and take a line.
const KNOWN: [&str; 6] = [
    "code --goto {file}:{line}",
    "zed {file}:{line}",
    "subl {file}:{line}",
    "rustrover --line {line} {file}",
    "gvim +{line} {file}",
    "emacsclient --no-wait +{line} {file}",
];

/// `file` is absolute, so it cannot pass for an option. An empty `chosen` tries the known editors.
pub fn open(chosen: &str, file: &Path, line: u32) -> Result<(), String> {
    let from_environment = std::env::var("VRAMTRACE_EDITOR").unwrap_or_default();
    let start = |template: &str| {
        let mut child = command(template, file, line).stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
        std::thread::spawn(move || child.wait());
        std::io::Result::Ok(())
    };
    match [chosen, &from_environment].into_iter().find(|template| !template.trim().is_empty()) {
        Some(template) => start(template).map_err(|error| format!("Cannot run `{template}`: {error}")),
        None => KNOWN
            .into_iter()
            .find_map(|template| start(template).ok())
            .ok_or("No editor was found. Name one under Settings.".to_owned()),
    }
}

fn command(template: &str, file: &Path, line: u32) -> Command {
    let mut words = template.split_whitespace().chain((!template.contains("{file}")).then_some("{file}"));
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words.map(|word| {
            word.replace("{line}", &line.to_string()).replace("{file}", &file.to_string_lossy())
        }));
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_one_argument_whatever_is_in_it() {
        let arguments = |template| {
            command(template, "/a b/$(x);{line}.rs".as_ref(), 7)
                .get_args()
                .map(|word| word.to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(arguments("code --goto {file}:{line}"), ["--goto", "/a b/$(x);{line}.rs:7"]);
        assert_eq!(arguments("kate"), ["/a b/$(x);{line}.rs"]);
    }
}
