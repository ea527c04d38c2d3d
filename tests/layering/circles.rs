//! Finds modules that import each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::modules::{Import, Path};

/// For each circle, a line with its modules, and then one for each import between them.
///
/// An import counts between the two branches that part where the modules' paths do. So `a::x`
/// importing `b::y` is `a` importing `b`, and a parent's own code is one more sibling of its children.
pub fn find(imports: &[Import]) -> Vec<String> {
    let mut by_parent = BTreeMap::<&[String], BTreeMap<(Path, Path), &Import>>::new();
    for import in imports {
        let shared = std::iter::zip(&import.from, &import.to).take_while(|(from, to)| from == to).count();
        let branch = |module: &Path| module.iter().take(shared + 1).cloned().collect();
        let edges = by_parent.entry(&import.from[..shared]).or_default();
        edges.entry((branch(&import.from), branch(&import.to))).or_insert(import);
    }
    by_parent.values().flat_map(among_siblings).collect()
}

fn among_siblings(edges: &BTreeMap<(Path, Path), &Import>) -> Vec<String> {
    let reachable = |start: &Path| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start.clone()]);
        while let Some(module) = pending.pop() {
            let next = edges.keys().filter(|(from, to)| *from == module && seen.insert(to));
            pending.extend(next.map(|(_, to)| to.clone()));
        }
        seen
    };
    let circle_of = |module: &Path| -> Vec<&Path> {
        reachable(module).into_iter().filter(|other| reachable(other).contains(module)).collect()
    };
    let circles: BTreeSet<_> = edges.keys().map(|(from, _)| circle_of(from)).collect();
    let describe = |circle: &Vec<&Path>| {
        let inside = edges.iter().filter(|((from, to), _)| circle.contains(&from) && circle.contains(&to));
        let lines = inside.map(|(_, Import { from, to, written })| {
            format!("\n  {} imports {}, as {}", name(from), name(to), name(written))
        });
        circle.iter().map(|module| name(module)).collect::<Vec<_>>().join(", ") + &lines.collect::<String>()
    };
    circles.iter().filter(|circle| !circle.is_empty()).map(describe).collect()
}

fn name(module: &Path) -> String {
    if module.is_empty() { "crate".to_owned() } else { module.join("::") }
}
