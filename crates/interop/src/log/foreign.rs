//! Names the files that people take for a memory profile or a log, and that vramtrace does not read.

use crate::ImportError;

const SNAPSHOT: &str = "Call torch.cuda.memory._record_memory_history() at the start, and open the file that torch.cuda.memory._dump_snapshot(\"snapshot.pickle\") writes";
const RECORD: &str = "Record the program with: vramtrace record -- PROGRAM";
const LOG: &str = "Make a log with: nvidia-smi --query-gpu=timestamp,index,memory.used,memory.total --format=csv -l 1 >gpu.csv";
const ESTIMATE: &str = "For the memory that the model needs, give it to: vramtrace estimate";

/// Words that all occur near the file's beginning, what it then is, and what to do.
type Kind = (&'static [&'static str], &'static str, &'static str);

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    (&["PyTorch CUDA memory summary"], "the text of torch.cuda.memory_summary(), which has only totals", SNAPSHOT),
    (&["allocated_bytes.all."], "the output of torch.cuda.memory_stats(), which has only totals", SNAPSHOT),
    (&["\"traceEvents\""], "a profiler's trace in Chrome's format, as torch.profiler writes it", SNAPSHOT),
    (&["\"ph\"", "\"ts\"", "\"pid\""], "a profiler's trace in Chrome's format", SNAPSHOT),
    (&["Self CPU", "# of Calls"], "a table of torch.profiler", SNAPSHOT),
    (&["<html", "MemoryViz"], "a page of PyTorch's memory viewer", "Open the pickle that it was made from"),
    (&["segment_type", "total_size", "blocks"], "a PyTorch memory snapshot that was saved as text", SNAPSHOT),
    (&["NVIDIA Tegra Profiler"], "a report of Nsight Systems", RECORD),
    (&["Time (%)", "Total Time (ns)"], "a summary of Nsight Systems", RECORD),
    (&["==PROF=="], "the output of Nsight Compute", RECORD),
    (&["SQLite format 3\0"], "an SQLite database, such as Nsight Systems and nvprof write", RECORD),
    (&["\"model_type\""], "a model's config", ESTIMATE),
    (&["\"data_offsets\""], "a safetensors file", ESTIMATE),
    (&["GGUF", "general.architecture"], "a GGUF file", ESTIMATE),
    (&["\"schema\"", "\"source\"", "\"complete\""], "JSON that vramtrace wrote", "Open the file that it was made from"),
    (&["\"query_time\"", "\"gpus\""], "gpustat's JSON inside other JSON", "Put its objects one after another, as jq '.[]' does with a list"),
    (&["DCGM_FI_DEV_"], "a scrape of Prometheus metrics", LOG),
    (&["#Entity"], "the output of dcgmi dmon", LOG),
    (&["GR3D_FREQ"], "the output of tegrastats, for a GPU that has no memory of its own", RECORD),
    (&["ROCm System Management Interface"], "the output of rocm-smi, for AMD's GPUs", "Only NVIDIA's are supported"),
    (&["NVITOP"], "the screen of nvitop", LOG),
    (&["MiB /", "MiB |"], "nvidia-smi's table with lines taken out, or with text before each", "Log the table as it is: nvidia-smi -l 1 >gpu.log"),
];

/// These may also stand among a log's rows.
#[rustfmt::skip]
const MESSAGES: &[Kind] = &[
    (&["CUDA out of memory"], "a program's output with PyTorch's out-of-memory error", SNAPSHOT),
    (&["NVIDIA-SMI has failed"], "nvidia-smi's message that it cannot reach the driver", "Mend the driver, and log again"),
    (&["Failed to initialize NVML"], "nvidia-smi's message that it cannot reach the driver", "Mend the driver, and log again"),
];

pub fn name(beginning: &str) -> Option<ImportError> {
    let has_wide_letters =
        |pairs: &[u8; 16]| pairs.chunks(2).all(|pair| matches!(pair, [0, 9..=126] | [9..=126, 0]));
    if beginning.as_bytes().first_chunk().is_some_and(has_wide_letters) {
        return Some(ImportError::Named {
            what: "UTF-16 without a byte order mark",
            advice: "Save it as UTF-8",
        });
    }
    find(KINDS, beginning)
}

/// For a file with nothing like a row in it.
pub fn name_by_a_message(beginning: &str) -> Option<ImportError> {
    find(MESSAGES, beginning)
}

fn find(kinds: &[Kind], beginning: &str) -> Option<ImportError> {
    let (_, what, advice) =
        kinds.iter().find(|(words, ..)| words.iter().all(|word| beginning.contains(word)))?;
    Some(ImportError::Named { what, advice })
}
