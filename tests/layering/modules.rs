//! Reads a crate's source, and works out which module each path in it leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// A module's names below the crate, or a path as it is written.
pub type Path = Vec<String>;

/// Longer chains of re-exports are taken to be loops of globs.
const MAX_HOPS: usize = 16;

pub struct Import {
    pub from: Path,
    /// The module that defines the item, wherever it is re-exported.
    pub to: Path,
    pub written: Path,
}

#[derive(Default)]
pub struct Crate(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// What each `use` binds a name to.
    bindings: BTreeMap<String, Path>,
    globs: Vec<Path>,
    re_exports: Vec<Path>,
    /// The paths in its code and in its private `use` items.
    mentions: BTreeSet<Path>,
}

impl Crate {
    pub fn read(root: &std::path::Path) -> Self {
        let mut all = Self::default();
        all.add(Vec::new(), parse(root), root.parent().unwrap());
        all
    }

    /// Leaves out tests, and a parent's re-exports of what is inside it.
    pub fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (from, module) in &self.0 {
            let import = |written: &Path| {
                let to = self.resolve(from, written, 0).filter(|to| to != from)?;
                Some(Import { from: from.clone(), to, written: written.clone() })
            };
            imports.extend(module.mentions.iter().filter_map(import));
            imports.extend(module.re_exports.iter().filter_map(import).filter(|it| !it.to.starts_with(from)));
        }
        imports
    }

    /// `folder` has the files of the module's children.
    fn add(&mut self, path: Path, items: Vec<Item>, folder: &std::path::Path) {
        let mut module = Module::default();
        for item in items.into_iter().filter(|item| !is_for_tests(item)) {
            match item {
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let mut files =
                        [format!("{name}.rs"), format!("{name}/mod.rs")].map(|file| folder.join(file));
                    files.sort_by_key(|file| !file.exists());
                    let items = child.content.map_or_else(|| parse(&files[0]), |(_, items)| items);
                    self.add([path.clone(), vec![name.clone()]].concat(), items, &folder.join(name));
                }
                Item::Use(item) => {
                    module.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited))
                }
                item => {
                    module.defined.extend(name_of(&item));
                    scan(item.into_token_stream(), &[], &mut module.mentions);
                }
            }
        }
        self.0.insert(path, module);
    }

    /// The module that is, or defines, what `written` names in `within`. `None` outside the crate.
    fn resolve(&self, within: &[String], written: &[String], hops: usize) -> Option<Path> {
        let (first, rest) = written.split_first().filter(|_| hops < MAX_HOPS)?;
        let enter = |module: &[String]| match rest {
            [] => Some(module.to_vec()),
            // An item that a macro defines is not known by name.
            _ => self
                .resolve(module, rest, hops)
                .or_else(|| (!self.0[module].bindings.contains_key(&rest[0])).then(|| module.to_vec())),
        };
        let (module, child) = (&self.0[within], [within, std::slice::from_ref(first)].concat());
        match &**first {
            "crate" => enter(&[]),
            "self" => enter(within),
            "super" => enter(within.split_last()?.1),
            // A function can share the name of the module that it is re-exported from.
            _ if self.0.contains_key(&child) && !(rest.is_empty() && module.bindings.contains_key(first)) => {
                enter(&child)
            }
            _ if module.defined.contains(first) => Some(within.to_vec()),
            _ => {
                match module.bindings.get(first) {
                    Some(bound) => self.resolve(within, &[bound, rest].concat(), hops + 1),
                    None => module.globs.iter().filter(|glob| glob[0] != *first).find_map(|glob| {
                        self.resolve(&self.resolve(within, glob, hops + 1)?, written, hops + 1)
                    }),
                }
            }
        }
    }
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_public: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_public));
            }
            // The names that a glob brings count where they are used.
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.bindings.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        if is_public {
            self.re_exports.push(path);
        } else {
            self.mentions.insert(path);
        }
    }
}

fn parse(file: &std::path::Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&source).unwrap().items
}

fn is_for_tests(item: &Item) -> bool {
    let is_attribute = |token: &TokenTree| match token {
        TokenTree::Punct(punct) => punct.as_char() == '#',
        TokenTree::Group(group) => group.delimiter() == Delimiter::Bracket,
        _ => false,
    };
    let attributes = item.to_token_stream().into_iter().take_while(is_attribute);
    attributes
        .map(|token| token.to_string().replace(' ', ""))
        .any(|text| text == "[cfg(test)]" || text.starts_with("[cfg(all(test,"))
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

/// Collects paths from tokens, so that those in macros' arguments are found too.
fn scan(tokens: TokenStream, prefix: &[String], paths: &mut BTreeSet<Path>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_punct = |index: usize, wanted: char| match tokens.get(index) {
        Some(TokenTree::Punct(punct)) => punct.as_char() == wanted,
        _ => false,
    };
    let is_arguments = |index: usize| match tokens.get(index) {
        Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Parenthesis,
        _ => is_punct(index, '!'),
    };
    let mut path = prefix.to_vec();
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Ident(name) => {
                path.push(name.to_string());
                if is_punct(index + 1, ':') && is_punct(index + 2, ':') {
                    continue;
                }
                // A lone name in lower case is a variable, a field or a keyword, unless it is called.
                let is_called = is_arguments(index + 1) && !(index > 0 && is_punct(index - 1, '.'));
                if path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase) {
                    paths.insert(path);
                }
            }
            TokenTree::Punct(punct) if punct.as_char() == ':' => continue,
            // Only a `use` has a path before braces, as in `crate::{a, b}`.
            TokenTree::Group(group) => scan(group.stream(), &path, paths),
            // As in `a::f::<T>`.
            _ if path.len() > prefix.len() => _ = paths.insert(path),
            _ => {}
        }
        path = prefix.to_vec();
    }
}
