//! The flags that `record` and `attach` share.

use std::path::PathBuf;

use vramtrace_recorder::settings;

#[derive(clap::Args)]
pub struct Options {
    /// Cap the disk used, as in 256MiB. Old events roll off, and every figure stays
    #[arg(long, value_name = "SIZE", value_parser = max_size)]
    max_size: Option<String>,
    /// The host memory that the recorder may take in each process, past which it keeps less detail [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = max_memory)]
    max_memory: Option<String>,
    /// Also record which blocks each kernel and copy uses, so that the report can say what to free sooner
    #[arg(long)]
    uses: bool,
    /// A debug file, or a folder of them, for a stripped program
    #[arg(long, value_name = "PATH")]
    pub symbols: Vec<PathBuf>,
}

impl Options {
    /// Those that tell the recorder of the flags that were given.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let given = [
            (settings::MAX_SIZE_VARIABLE, self.max_size.clone()),
            (settings::MAX_MEMORY_VARIABLE, self.max_memory.clone()),
            (settings::USES_VARIABLE, self.uses.then(|| "1".to_owned())),
        ];
        given.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// Returns the text unchanged if the recorder will accept it as a cap.
fn max_size(text: &str) -> Result<String, String> {
    settings::parse_max_size(text).map(|_| text.to_owned())
}

fn max_memory(text: &str) -> Result<String, String> {
    settings::parse_max_memory(text).map(|_| text.to_owned())
}
