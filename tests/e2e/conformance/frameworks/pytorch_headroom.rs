//! Savings and plans for transformers' Llama, held against PyTorch's own figure for the peak.

use super::support::*;
use crate::support::*;

/// For each of the top three savings, the last use and what to do after it. Later lines still ask for a type or a shape.
const EDITS: [(&str, &str); 3] = [
    (
        "        attn_weights = torch.matmul(query_states, key_states.transpose(2, 3))",
        "query_states = query_states.new_empty(0)",
    ),
    (
        "        attn_weights = torch.matmul(query_states, key_states.transpose(2, 3))",
        "key_states = key_states.to('meta')",
    ),
    (
        "        value_states = repeat_kv(value_states, self.num_key_value_groups)",
        "value_states = value_states.cpu()",
    ),
];

fn peak(lab: &Lab, prefix: &str, arguments: &str) -> u64 {
    lab.sh(&format!("vramtrace {prefix} -- {}", pytorch(PYTORCH, &format!("llama {arguments}")))).succeeded();
    truth(lab)["statistics"][0]["requested_bytes.all.peak"].as_u64().unwrap()
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn the_peak_falls_by_what_was_promised() {
    let lab = Lab::new();
    let mut before = peak(&lab, "record --simulate --uses", "2048");
    let report = lab.report("run.vram");
    let mut savings = list(&tensors(&report, "pytorch", 0)["savings"]);
    let source = std::fs::read_to_string(savings[0]["full_path"].as_str().unwrap()).unwrap();
    // Two of the changes go in the middle of this statement.
    let mut source = source.replace("3)) / math.sqrt", "3)); attn_weights = attn_weights / math.sqrt");
    // This one is withheld if a stale address in the padding of a kernel's arguments makes it look stored.
    if savings[0]["variable"] == "inputs_embeds" {
        source = source.replace("= layer_outputs[0]", "= layer_outputs[0]; inputs_embeds = None");
        lab.write("edited.py", &source);
        assert_eq!(savings[0]["peak_so_far_bytes"], peak(&lab, "simulate", "2048 edited.py"));
        (before, savings) = (before - (8 << 20), &savings[1..]);
    }
    let mut lines: Vec<_> = source.lines().map(str::to_owned).collect();
    for (saving, (last_use, release)) in savings.iter().zip(EDITS) {
        let index = |field: &str| saving[field]["line"].as_u64().unwrap() as usize - 1;
        let (used_at, until) = (index("used_at"), index("until"));
        assert!(lines[used_at].starts_with(last_use), "{saving:#}");
        lines[used_at].insert_str(last_use.len(), &format!("; {release}"));
        if saving["kind"] == "idle_across_peak" {
            lines[until] = lines[until].replace("value_states", "value_states.cuda()");
        }
        lab.write("edited.py", lines.join("\n"));
        assert_eq!(saving["peak_so_far_bytes"], peak(&lab, "simulate", "2048 edited.py"), "{saving:#}");
    }
    assert_eq!(savings[2]["peak_so_far_bytes"], before - (24 << 20));
}

#[test]
#[ignore = "needs PyTorch: the conformance suite runs it"]
fn recordings_of_short_prompts_predict_a_long_one_and_the_limit_of_a_card() {
    let lab = Lab::new();
    let record = |tokens: u32| {
        peak(&lab, &format!("record --simulate -o {tokens}.vram"), &tokens.to_string());
        format!("tokens={tokens}:{tokens}.vram")
    };
    let files = [128, 256, 512, 1024].map(record).join(" ");
    let plan = lab.json(&format!("plan {files} --at tokens=8192 --card 24GiB"))["devices"][0].take();
    let [predicted, weights] = ["peak_bytes", "fixed_bytes"].map(|field| plan[field].as_u64().unwrap());
    let (measured, limit) = (peak(&lab, "simulate", "8192"), &plan["card"]["limits"][0]);
    println!("{predicted} for {measured}, above {weights}. {limit}");
    assert!(predicted.abs_diff(measured) <= (measured - weights) * 3 / 100, "{plan:#}");

    for (side, fits) in [("fits_up_to", true), ("too_large_from", false)] {
        let program = pytorch(PYTORCH, &format!("llama {}", limit[side]));
        let run = lab.sh(&format!("vramtrace simulate --card 24GiB -- {program}"));
        assert_eq!((run.status.success(), run.stderr.contains("out of memory")), (fits, !fits), "{limit}");
    }
}
