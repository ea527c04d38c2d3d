//! Every command's arguments, as its help and its completions describe them.

use serde_json::{Value, json};

use crate::golden::assert_golden;
use crate::support::{run, vramtrace};

const COMMANDS: [&str; 16] = [
    "demo",
    "record",
    "report",
    "view",
    "diff",
    "estimate",
    "check",
    "export",
    "gpus",
    "top",
    "monitor",
    "pick",
    "doctor",
    "simulate",
    "completions",
    "man",
];

/// The text between `[LABEL: ` and `]`.
fn bracketed<'a>(description: &'a str, label: &str) -> Option<&'a str> {
    Some(description.split_once(&format!("[{label}: "))?.1.split_once(']')?.0)
}

/// An object, so that more may be added.
fn set_of(list: &str) -> Value {
    list.split(", ").map(|item| (item, true)).collect()
}

/// Each argument's entry in the help, on one line: `-o, --output <FILE>  The file…`.
fn entries(help: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    let sections = help.split("\n\n").filter(|section| section.lines().next().unwrap().ends_with(':'));
    for line in sections.filter(|section| !section.starts_with("Examples")).flat_map(|s| s.lines().skip(1)) {
        let is_continuation = line.starts_with("        ");
        match entries.last_mut() {
            Some(entry) if is_continuation => {
                *entry += if entry.contains("  ") { " " } else { "  " };
                *entry += line.trim();
            }
            _ => entries.push(line.trim().to_owned()),
        }
    }
    entries
}

fn arguments_of(command: &str, completions: &str) -> Value {
    let help = run(&mut vramtrace(&format!("{command} -h"))).succeeded().stdout;
    let completions =
        completions.split_once(&format!("\n({command})\n")).unwrap().1.split(";;").next().unwrap();
    let (mut arguments, mut position) = (json!({}), 0);
    for entry in entries(&help) {
        let (usage, description) = entry.split_once("  ").unwrap_or((&entry, ""));
        let words: Vec<_> = usage.split([',', ' ']).filter(|word| !word.is_empty()).collect();
        let mut argument = json!({});
        let name = match words.iter().find(|word| word.starts_with("--")) {
            Some(long) => {
                argument["value"] = json!(match words.last().unwrap().chars().next() {
                    Some('<') => "required",
                    Some('[') => "optional",
                    _ => "none",
                });
                if words[0] != *long {
                    argument["short"] = json!(words[0]);
                }
                if completions.contains(&format!("'*{long}=[")) {
                    argument["repeats"] = json!(true);
                }
                long.to_string()
            }
            None => {
                if usage.starts_with('[') {
                    argument["optional"] = json!(true);
                }
                if usage.ends_with("...") {
                    argument["repeats"] = json!(true);
                }
                position += 1;
                format!("argument {position}")
            }
        };
        for (label, key) in [("alias", "aliases"), ("aliases", "aliases"), ("possible values", "values")] {
            if let Some(list) = bracketed(description, label) {
                argument[key] = set_of(list);
            }
        }
        // A default in words, such as "at Ctrl-C", is a sentence.
        let is_value = |default: &&str| !default.contains(' ') && !["A", "all"].contains(default);
        if let Some(default) = bracketed(description, "default").filter(is_value) {
            argument["default"] = json!(default);
        }
        arguments[name] = argument;
    }
    arguments
}

#[test]
fn every_command_keeps_its_arguments() {
    let completions = run(&mut vramtrace("completions zsh")).succeeded().stdout;
    // The first command follows the indented start of its `case`.
    let completions = completions.replace("            (", "(");
    let all: Value = COMMANDS.map(|name| (name, arguments_of(name, &completions))).into_iter().collect();
    assert_golden("flags", &all, &[]);
}

#[test]
fn spellings_that_the_help_leaves_out_still_mean_the_same() {
    let estimate =
        |flags: &str| run(&mut vramtrace(&format!("estimate config.json --json {flags}"))).succeeded().json();
    for (hidden, shown) in [
        ("--quantisation int8", "--quant int8"),
        ("--attention flash", "--attention fused"),
        ("--attention sdpa", "--attention fused"),
    ] {
        assert_eq!(estimate(hidden), estimate(shown));
        assert_ne!(estimate(hidden), estimate(""));
    }
    for flag in ["-V", "--version"] {
        assert!(run(&mut vramtrace(flag)).succeeded().stdout.starts_with("vramtrace "));
    }
}
