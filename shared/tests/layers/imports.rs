//! Reads a crate's source, and finds which file imports from which.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path such as `crate::a::b`. A module's own has no `crate`, so the root's is empty.
pub type Path = Vec<String>;

/// For each module and each that it imports from, the names that it takes.
pub type Imports = BTreeMap<(Path, Path), BTreeSet<String>>;

/// The modules of a crate, less those of its unit tests.
#[derive(Default)]
pub struct Crate(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    /// The module whose file holds this one. It is another only for an inline module.
    file: Path,
    children: Vec<syn::ItemMod>,
    items: BTreeSet<String>,
    /// What each `use` binds. A glob's name is `*`.
    bindings: Vec<(String, Path)>,
    /// The paths of private `use` items, and those in code.
    mentions: Vec<Path>,
}

/// What a path names: a module, or an item with the module that defines it.
enum Found {
    Module(Path),
    Item(Path, String),
}

impl Crate {
    /// `source` gives the text of a file, such as `lib.rs` or `a/b.rs`.
    pub fn read(source: &dyn Fn(&str) -> String) -> Self {
        let parse = |path: &Path| {
            let file = file_name(path);
            syn::parse_file(&source(&file)).unwrap_or_else(|error| panic!("{file}: {error}")).items
        };
        let (mut modules, mut left) = (BTreeMap::new(), vec![(vec![], vec![], parse(&vec![]))]);
        while let Some((path, file, items)) = left.pop() {
            let mut module = Module { file, ..Module::default() };
            items.iter().for_each(|item| module.visit_item(item));
            module.items.extend(items.iter().filter_map(item_name));
            for child in module.children.drain(..) {
                let path = joined(&path, &child.ident);
                left.push(match child.content {
                    Some((_, items)) => (path, module.file.clone(), items),
                    None => (path.clone(), path.clone(), parse(&path)),
                });
            }
            modules.insert(path, module);
        }
        Self(modules)
    }

    pub fn top_level_modules(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter(|module| module.file.len() == 1).map(|module| &*module.file[0])
    }

    pub fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (path, module) in &self.0 {
            for mention in &module.mentions {
                let (from, name) = match self.resolve(path, mention, &mut Vec::new()) {
                    // One word alone that is also a module's name is a variable.
                    Some(Found::Module(_)) if mention.len() == 1 => continue,
                    Some(Found::Module(from)) => (from, "self".to_owned()),
                    Some(Found::Item(from, name)) => (from, name),
                    None => continue,
                };
                let from = &self.0[&from].file;
                if *from != module.file {
                    let names = imports.entry((module.file.clone(), from.clone())).or_default();
                    names.insert(name);
                }
            }
        }
        imports
    }

    /// `None` is something from another crate, or a local name.
    fn resolve(&self, start: &Path, path: &[String], open: &mut Vec<Path>) -> Option<Found> {
        let mut found = self.look_up(start, path.first()?, open)?;
        for name in &path[1..] {
            let Found::Module(module) = found else { break };
            // What cannot be found there is a glob, or is made by a macro.
            found = self.look_up(&module, name, open).unwrap_or(Found::Item(module, name.clone()));
        }
        Some(found)
    }

    /// `open` holds the look-ups under way, since globs and `use a::a` can lead back to one.
    fn look_up(&self, path: &Path, name: &str, open: &mut Vec<Path>) -> Option<Found> {
        let (module, inner) = (&self.0[path], joined(path, name));
        match name {
            "crate" => return Some(Found::Module(Vec::new())),
            "self" => return Some(Found::Module(path.clone())),
            "super" => return Some(Found::Module(path.split_last()?.1.to_vec())),
            _ if self.0.contains_key(&inner) => return Some(Found::Module(inner)),
            _ if module.items.contains(name) => {
                return Some(Found::Item(path.clone(), name.into()));
            }
            _ if name == "*" || open.contains(&inner) => return None,
            _ => open.push(inner),
        }
        let bound = |wanted| module.bindings.iter().filter(move |it| it.0 == wanted);
        let found = match bound(name).next() {
            Some((_, target)) => self.resolve(path, target, open),
            None => bound("*").find_map(|(_, glob)| match self.resolve(path, glob, open)? {
                Found::Module(other) => self.look_up(&other, name, open),
                Found::Item(..) => None,
            }),
        };
        open.pop();
        found
    }
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_import: bool) {
        let (last, name) = match tree {
            UseTree::Path(it) => {
                return self.add_use(joined(&path, &it.ident), &it.tree, is_import);
            }
            UseTree::Group(it) => {
                return it.items.iter().for_each(|it| self.add_use(path.clone(), it, is_import));
            }
            UseTree::Name(it) if it.ident == "self" => {
                ("self".into(), path.last().unwrap().clone())
            }
            UseTree::Name(it) => (it.ident.to_string(), it.ident.to_string()),
            UseTree::Rename(it) => (it.ident.to_string(), it.rename.to_string()),
            UseTree::Glob(_) => ("*".into(), "*".into()),
        };
        self.mentions.extend(is_import.then(|| joined(&path, &last)));
        path.extend((last != "*").then_some(last));
        self.bindings.push((name, path));
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.children.extend((!is_for_tests(&item.attrs)).then(|| item.clone()));
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_use(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The path in `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    /// The arguments of macros and attributes are not parsed, so any `a::b` in them is a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut colons = 0;
        for token in tokens.clone() {
            match (&token, self.mentions.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => self.mentions.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            let is_colon = matches!(token, TokenTree::Punct(it) if it.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
    }
}

pub fn file_name(module: &[String]) -> String {
    if module.is_empty() { "lib.rs".to_owned() } else { module.join("/") + ".rs" }
}

fn joined(path: &[String], name: impl ToString) -> Path {
    [path, &[name.to_string()]].concat()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

fn item_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(it) => &it.ident,
        Item::Enum(it) => &it.ident,
        Item::Fn(it) => &it.sig.ident,
        Item::Static(it) => &it.ident,
        Item::Struct(it) => &it.ident,
        Item::Trait(it) => &it.ident,
        Item::Type(it) => &it.ident,
        _ => return None,
    };
    Some(name.to_string())
}
