//! One's own account: what it may do, and changing its password.

use std::net::SocketAddr;

use askama::Template;
use axum::body::Bytes;
use axum::extract::ConnectInfo;

use super::form::AccountForm;
use crate::model::error::Error;
use crate::web::pages::Visit;
use crate::web::pages::layout::{Flash, Frame, Page, render, render_as};

const URL: &str = "/password";

#[derive(Template)]
#[template(path = "accounts/password.html")]
struct PasswordPage {
    frame: Frame,
    input: AccountForm,
}

pub async fn open(visit: Visit) -> Page {
    render(&PasswordPage { frame: visit.section(URL), input: AccountForm::blank(&visit) })
}

pub async fn change(
    visit: Visit,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    body: Bytes,
) -> Page {
    let input = AccountForm::read(&visit, &body)?;
    let [current, password, again] = ["current", "password", "again"].map(|it| input.get(it));
    let changed = if password == again {
        let session = (visit.actor(), &*visit.session);
        visit.console.sessions.change_own_password(session, current, password, client.ip()).await
    } else {
        Err(Error::invalid("again", "differs from the first; type both again"))
    };
    match changed {
        Ok(()) => visit
            .redirect(URL, Flash::done("Changed your password, and ended your other sessions.")),
        Err(error) => {
            let page = PasswordPage { frame: visit.section(URL), input: input.refused(&error) };
            render_as(page.input.status, &page)
        }
    }
}
