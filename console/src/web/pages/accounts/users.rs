//! Users and API tokens. Their pages differ only in words, and in the secret that each one has.

use askama::Template;
use axum::Extension;
use axum::body::Bytes;
use axum::extract::Path;
use axum::routing::get;

use super::form::AccountForm;
use crate::Console;
use crate::model::error::Result;
use crate::model::{Account, Role};
use crate::web::pages::Visit;
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::flash::Flash;
use crate::web::pages::layout::frame::{Frame, Page, render_as};
use crate::web::pages::layout::paging::Pager;
use crate::web::pages::layout::widgets::Ago;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    User,
    Token,
}

#[derive(Template)]
#[template(path = "accounts/list.html")]
struct ListPage {
    frame: Frame,
    kind: Kind,
    accounts: Vec<Account>,
    pager: Pager,
    input: AccountForm,
}

#[derive(Template)]
#[template(path = "accounts/edit.html")]
struct EditPage {
    frame: Frame,
    kind: Kind,
    account: Account,
    input: AccountForm,
}

pub fn routes() -> axum::Router<Console> {
    let (user, token) = (Extension(Kind::User), Extension(Kind::Token));
    axum::Router::new()
        .route("/users", get(list).post(add).layer(user))
        .route("/users/{name}", get(open).post(change).layer(user))
        .route("/users/{name}/remove", get(ask_to_remove).post(remove).layer(user))
        .route("/tokens", get(list).post(add).layer(token))
        .route("/tokens/{id}", get(open).post(change).layer(token))
        .route("/tokens/{id}/remove", get(ask_to_remove).post(remove).layer(token))
}

async fn list(visit: Visit, Extension(kind): Extension<Kind>) -> Page {
    kind.show_list(&visit, AccountForm::blank(&visit)).await
}

async fn add(visit: Visit, Extension(kind): Extension<Kind>, body: Bytes) -> Page {
    let input = AccountForm::read(&visit, &body)?;
    match kind.add(&visit, &input).await {
        Ok(flash) => visit.redirect(kind.url(), flash),
        Err(error) => kind.show_list(&visit, input.refused(&error)).await,
    }
}

async fn open(visit: Visit, Extension(kind): Extension<Kind>, Path(key): Path<String>) -> Page {
    let account = kind.find(&visit, &key).await?;
    kind.show(&visit, AccountForm::showing(&visit, &account.access), account)
}

async fn change(
    visit: Visit,
    Extension(kind): Extension<Kind>,
    Path(key): Path<String>,
    body: Bytes,
) -> Page {
    let (account, mut input) = (kind.find(&visit, &key).await?, AccountForm::read(&visit, &body)?);
    let changed = if kind == Kind::User && input.get("do") == "password" {
        let set =
            visit.console.accounts.set_password(&visit.caller(), &key, input.get("password")).await;
        input = AccountForm::showing(&visit, &account.access);
        set.map(|()| format!("Set the password of {key}, who is now logged out everywhere."))
    } else {
        let changed = kind.change(&visit, &key, &input).await;
        changed
            .map(|it| format!("{} is now {}: {}.", it.name, it.access.role.name(), it.access.apps))
    };
    // An admin who steps down can no longer open the list.
    let back = if kind == Kind::User && key == visit.user { "/" } else { kind.url() };
    match changed {
        Ok(message) => visit.redirect(back, Flash::done(message)),
        Err(error) => kind.show(&visit, input.refused(&error), account),
    }
}

async fn ask_to_remove(
    visit: Visit,
    Extension(kind): Extension<Kind>,
    Path(key): Path<String>,
) -> Page {
    let name = kind.find(&visit, &key).await?.name;
    let consequence = match kind {
        Kind::User => "Their sessions end at once. API tokens that they added stay valid.",
        Kind::Token => "Every request with it is refused from now on. This cannot be undone.",
    };
    Confirm {
        frame: visit.section(kind.url()),
        question: format!("{} the {} “{name}”?", kind.removal(), kind.noun()),
        consequence: consequence.to_owned(),
        button: format!("{} the {}", kind.removal(), kind.noun()),
        is_destructive: true,
        back: kind.url().to_owned(),
        ..Confirm::default()
    }
    .ask()
}

async fn remove(visit: Visit, Extension(kind): Extension<Kind>, Path(key): Path<String>) -> Page {
    let name = kind.find(&visit, &key).await?.name;
    let (done, removed) = match kind {
        Kind::User => ("Removed", visit.console.accounts.remove_user(&visit.caller(), &key).await),
        Kind::Token => {
            ("Revoked", visit.console.accounts.remove_api_token(&visit.caller(), &key).await)
        }
    };
    let flash = removed.map(|()| Flash::done(format!("{done} “{name}”.")));
    visit.redirect(kind.url(), flash.unwrap_or_else(|error| Flash::failed(&error)))
}

impl Kind {
    fn url(self) -> &'static str {
        if self == Self::User { "/users" } else { "/tokens" }
    }

    fn url_of(self, account: &Account) -> String {
        format!("{}/{}", self.url(), if self == Self::User { &account.name } else { &account.id })
    }

    fn noun(self) -> &'static str {
        if self == Self::User { "user" } else { "API token" }
    }

    fn removal(self) -> &'static str {
        if self == Self::User { "Remove" } else { "Revoke" }
    }

    async fn find(self, visit: &Visit, key: &str) -> Result<Account> {
        match self {
            Self::User => visit.console.accounts.user(&visit.caller(), key).await,
            Self::Token => visit.console.accounts.api_token(&visit.caller(), key).await,
        }
    }

    async fn add(self, visit: &Visit, input: &AccountForm) -> Result<Flash> {
        let (admin, name, access) = (visit.caller(), input.get("name").trim(), input.access()?);
        let added = format!("Added the {} “{name}”.", self.noun());
        if self == Self::User {
            visit.console.accounts.add_user(&admin, name, input.get("password"), access).await?;
            return Ok(Flash::done(added));
        }
        let token = visit.console.accounts.add_api_token(&admin, name, access).await?.token;
        let secret = Some(("Send it as “Authorization: Bearer TOKEN”.", token));
        Ok(Flash { secret, ..Flash::done(added) })
    }

    async fn change(self, visit: &Visit, key: &str, input: &AccountForm) -> Result<Account> {
        let (admin, access) = (visit.caller(), input.access()?);
        match self {
            Self::User => visit.console.accounts.change_user(&admin, key, access).await,
            Self::Token => visit.console.accounts.change_api_token(&admin, key, access).await,
        }
    }

    async fn show_list(self, visit: &Visit, input: AccountForm) -> Page {
        let accounts = match self {
            Self::User => visit.console.accounts.users(&visit.caller()).await?,
            Self::Token => visit.console.accounts.api_tokens(&visit.caller()).await?,
        };
        let frame = visit.section(self.url());
        let mut pager = Pager::new(&frame.live_url, self.noun());
        let accounts = pager.cut(accounts, |Account { id, name, access, .. }| {
            format!("{id} {name} {} {}", access.role.name(), access.apps)
        });
        render_as(input.status, &ListPage { frame, kind: self, accounts, pager, input })
    }

    fn show(self, visit: &Visit, input: AccountForm, account: Account) -> Page {
        let frame = visit.section(self.url());
        render_as(input.status, &EditPage { frame, kind: self, account, input })
    }
}

fn powers(role: &Role) -> &'static str {
    match role {
        Role::Viewer => "Sees rules, traffic and history, and changes nothing.",
        Role::Operator => "Also changes rules, canaries and the app's switch.",
        Role::Admin => "Also manages apps, users, tokens and webhooks.",
    }
}
