//! Writes to the terminal so that text from files and programs stays text.

use std::fmt::Display;
use std::io::{self, Write};

use vramtrace_text::words::inert;

/// Writes one line to standard error.
pub fn say(message: impl Display) {
    tell(&format!("vramtrace: {}\n", inert(message)));
}

/// Writes text that is inert already to standard error.
pub fn tell(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A path or argument as one word that a shell takes literally.
#[cfg(target_os = "linux")]
pub fn shell_word(word: &std::path::Path) -> String {
    let word = word.to_string_lossy();
    let is_plain =
        word.chars().all(|character| character.is_alphanumeric() || "_-+=.,/:@".contains(character));
    let word = if word.starts_with('-') { format!("./{word}") } else { word.into_owned() };
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn shell_words_are_quoted_only_where_needed() {
        assert_eq!(shell_word("out/run.vram".as_ref()), "out/run.vram");
        assert_eq!(shell_word("it's $(x)".as_ref()), r"'it'\''s $(x)'");
    }
}
