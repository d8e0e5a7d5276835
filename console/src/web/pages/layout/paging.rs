//! Searching and paging a list. Both live in the page's address, so they survive its refresh.
//!
//! A handler makes a [`Pager`] from `frame.live_url`, and passes its list through [`Pager::cut`].
//! The template puts `{{ pager.search_box() }}` above the list, and `{{ pager }}` below it.

use std::ops::Range;

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::with_commas;

use super::widgets::count;
use crate::apps::queries::Search;

/// The part of a list that a page shows. It renders as the list's footer.
#[derive(Template)]
#[template(path = "paging/footer.html")]
pub struct Pager {
    address: String,
    noun: &'static str,
    /// Starts the names of its parameters, where a page has several lists.
    prefix: String,
    /// The fragment that its links lead to.
    anchor: String,
    /// The search.
    pub typed: String,
    /// From 1.
    page: usize,
    size: usize,
    /// How many items match the search.
    matching: usize,
}

#[derive(Template)]
#[template(path = "paging/search.html")]
pub struct SearchBox<'a> {
    pager: &'a Pager,
}

impl HtmlSafe for Pager {}
impl HtmlSafe for SearchBox<'_> {}

impl Pager {
    /// For a page's only list, with `?q=` and `?page=`. `noun` is singular, as in "rule".
    pub fn new(address: &str, noun: &'static str) -> Self {
        Self::read(address, noun, String::new(), String::new())
    }

    /// For one list among several, in the element with this `id`: `?ID_q=` and `?ID_page=`.
    pub fn within(address: &str, noun: &'static str, id: &str) -> Self {
        Self::read(address, noun, format!("{id}_"), format!("#{id}"))
    }

    fn read(address: &str, noun: &'static str, prefix: String, anchor: String) -> Self {
        let value = |name: &str| {
            let found = parameters(address).find(|it| it.0.strip_prefix(&prefix) == Some(name));
            found.map(|(_, value)| value).unwrap_or_default()
        };
        let (typed, page) = (value("q").trim().to_owned(), value("page").parse().unwrap_or(1));
        let address = address.to_owned();
        Self { address, noun, prefix, anchor, typed, page, size: 50, matching: 0 }
    }

    /// In place of 50 items a page.
    pub fn sized(self, size: usize) -> Self {
        Self { size: size.max(1), ..self }
    }

    /// The items of this page, among those whose `text` matches the search.
    pub fn cut<T>(&mut self, mut items: Vec<T>, text: impl Fn(&T) -> String) -> Vec<T> {
        self.search().narrow(&mut items, text);
        let range = self.settle(items.len());
        items.drain(range).collect()
    }

    /// Each value of one of the address's other parameters.
    pub fn values_of(&self, name: &str) -> impl Iterator<Item = String> {
        parameters(&self.address).filter(move |(other, _)| other == name).map(|(_, value)| value)
    }

    pub fn search(&self) -> Search {
        Search::new(&self.typed)
    }

    /// The positions of this page's items, among `matching` of them. A list can shrink under an
    /// open page, so a page past the end is the last one.
    pub fn settle(&mut self, matching: usize) -> Range<usize> {
        self.matching = matching;
        self.page = self.page.clamp(1, self.pages());
        self.range()
    }

    /// Whether the list is empty even without a search.
    pub fn is_blank(&self) -> bool {
        self.matching == 0 && self.typed.is_empty()
    }

    /// Whether there is enough to search, for a list that is not its page's main matter.
    pub fn is_long(&self) -> bool {
        self.matching > 5 || !self.typed.is_empty()
    }

    pub fn search_box(&self) -> SearchBox<'_> {
        SearchBox { pager: self }
    }

    /// The numbers of the pages before and after this one.
    pub fn neighbours(&self) -> (Option<usize>, Option<usize>) {
        ((self.page > 1).then(|| self.page - 1), (self.page < self.pages()).then(|| self.page + 1))
    }

    fn pages(&self) -> usize {
        self.matching.div_ceil(self.size).max(1)
    }

    fn range(&self) -> Range<usize> {
        let start = self.page.saturating_sub(1).saturating_mul(self.size).min(self.matching);
        start..self.matching.min(start + self.size)
    }

    /// "51–100 of 1,000 rules".
    pub fn position(&self) -> String {
        let (Range { start, end }, all) = (self.range(), count(self.matching, self.noun));
        match self.pages() {
            1 => all,
            _ => format!("{}–{} of {all}", with_commas(start as u64 + 1), with_commas(end as u64)),
        }
    }

    fn name(&self, parameter: &str) -> String {
        format!("{}{parameter}", self.prefix)
    }

    pub fn search_url(&self, words: &str) -> String {
        with_parameter(&self.cleared(), &self.name("q"), words) + &self.anchor
    }

    fn link_to(&self, page: usize) -> String {
        with_parameter(&self.address, &self.name("page"), &page.to_string()) + &self.anchor
    }

    /// The address without this list's search and page.
    fn cleared(&self) -> String {
        let address = with_parameter(&self.address, &self.name("q"), "");
        with_parameter(&address, &self.name("page"), "")
    }

    /// What a new search must carry along, such as the place in another list.
    fn kept(&self) -> Vec<(String, String)> {
        parameters(&self.cleared()).collect()
    }
}

/// The address with one parameter set, or removed if `value` is empty.
pub fn with_parameter(address: &str, name: &str, value: &str) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameters(address).filter(|(other, _)| other != name));
    query.extend_pairs((!value.is_empty()).then_some((name, value)));
    match query.finish() {
        query if query.is_empty() => path(address).to_owned(),
        query => format!("{}?{query}", path(address)),
    }
}

fn path(address: &str) -> &str {
    address.split_once('?').map_or(address, |(path, _)| path)
}

fn parameters(address: &str) -> impl Iterator<Item = (String, String)> {
    let query = address.split_once('?').map_or("", |(_, query)| query);
    form_urlencoded::parse(query.as_bytes()).into_owned()
}
