//! The library's Cargo features, as Cargo reads them.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::support::{list, repository, run};

/// `feature`, and all that it switches on.
fn enabled_by<'a>(features: &'a Value, feature: &'a str) -> BTreeSet<&'a str> {
    let named = features[feature].as_array().into_iter().flatten().filter_map(Value::as_str);
    named.flat_map(|other| enabled_by(features, other)).chain([feature]).collect()
}

#[test]
fn the_features_keep_their_names_and_their_meaning() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(repository());
    let metadata = run(&mut cargo).succeeded().json();
    let library = list(&metadata["packages"]).iter().find(|package| package["name"] == "vramtrace").unwrap();
    let features = &library["features"];
    for feature in ["cudarc", "symbols", "tracing"] {
        assert!(features.get(feature).is_some(), "the feature {feature} is gone");
    }
    assert!(enabled_by(features, "default").is_superset(&["cudarc", "symbols"].into()));

    // A host's own types must go on fitting the library's.
    for (feature, package, version) in
        [("cudarc", "cudarc", "^0.19"), ("tracing", "tracing-subscriber", "^0.3")]
    {
        let is_enabled = |dependency: &&Value| {
            let name = dependency["rename"].as_str().unwrap_or(package);
            dependency["name"] == package && enabled_by(features, feature).contains(&*format!("dep:{name}"))
        };
        let mut enabled = list(&library["dependencies"]).iter().filter(is_enabled);
        assert!(
            enabled.any(|dependency| dependency["req"].as_str().unwrap().starts_with(version)),
            "the feature {feature} no longer brings {package} {version}"
        );
    }
}
