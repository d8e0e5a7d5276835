//! What chat tools need of a body, and how a name stays text in each.

use serde_json::{Map, Value, json};
use url::Url;

/// Shows as nothing, and keeps the characters on its sides from being read as one piece of markup.
const BREAK: char = '\u{200b}';
const MAX_DISCORD_CHARS: usize = 2_000;

/// Known by the URL's path, since hosts differ by region and tenant.
#[derive(Clone, Copy)]
pub(super) enum Receiver {
    /// Slack, Mattermost, and any program.
    Other,
    Discord,
    GoogleChat,
    Teams,
}

impl Receiver {
    pub fn at(url: &Url) -> Self {
        match Vec::from_iter(url.path().split('/').skip(1))[..] {
            ["api", "webhooks", id, _] | ["api", _, "webhooks", id, _]
                if id.parse::<u64>().is_ok() =>
            {
                Self::Discord
            }
            ["v1", "spaces", _, "messages"] => Self::GoogleChat,
            [.., "triggers", "manual", "paths", "invoke"] => Self::Teams,
            _ => Self::Other,
        }
    }

    /// The fields to send for `sentence`.
    pub fn fields(self, sentence: &str) -> Map<String, Value> {
        let text = without_markup(sentence);
        let mut fields = Map::from_iter([("text".to_owned(), text.into())]);
        let own = match self {
            Self::Other => Vec::new(),
            Self::Discord => {
                let content = discord_text(sentence);
                vec![("content", content.into()), ("allowed_mentions", json!({"parse": []}))]
            }
            Self::GoogleChat => vec![("text", sentence.replace('<', &format!("<{BREAK}")).into())],
            Self::Teams => {
                // Unlike a TextBlock, a TextRun is never read as Markdown.
                let run = json!({"type": "TextRun", "text": sentence});
                let card = json!({"type": "AdaptiveCard", "version": "1.2",
                    "body": [{"type": "RichTextBlock", "inlines": [run]}]});
                let kind = "application/vnd.microsoft.card.adaptive";
                let attachments = json!([{"contentType": kind, "content": card}]);
                vec![("type", "message".into()), ("attachments", attachments)]
            }
        };
        fields.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value)));
        fields
    }

    /// Google Chat refuses a body with a field that it does not know.
    pub fn takes_details(self) -> bool {
        !matches!(self, Self::GoogleChat)
    }
}

/// Slack's three escapes. Mattermost also reads a bare `@channel`, and Markdown's links.
fn without_markup(sentence: &str) -> String {
    let (mut text, mut previous) = (String::new(), ' ');
    for next in sentence.chars() {
        match next {
            '&' => text.push_str("&amp;"),
            '<' => text.push_str("&lt;"),
            '>' => text.push_str("&gt;"),
            '@' if !previous.is_ascii_alphanumeric() => text.extend([next, BREAK]),
            '(' if previous == ']' => text.extend([BREAK, next]),
            _ => text.push(next),
        }
        previous = next;
    }
    text
}

fn discord_text(sentence: &str) -> String {
    let escaped = |it: char| r"\*_~`|[]<>".contains(it).then_some('\\').into_iter().chain([it]);
    sentence.chars().flat_map(escaped).take(MAX_DISCORD_CHARS).collect()
}
