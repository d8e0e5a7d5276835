//! One's own account: what it may do, and changing its password.

use std::net::SocketAddr;

use askama::Template;
use axum::body::Bytes;
use axum::extract::ConnectInfo;

use super::form::AccountForm;
use crate::model::error::Error;
use crate::web::pages::layout::{Flash, Frame, Page, render_as};
use crate::web::pages::session::PageRequest;

const URL: &str = "/password";

#[derive(Template)]
#[template(path = "accounts/password.html")]
struct PasswordPage {
    frame: Frame,
    input: AccountForm,
}

pub async fn open(request: PageRequest) -> Page {
    show(&request, AccountForm::blank(&request))
}

pub async fn change(
    request: PageRequest,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    body: Bytes,
) -> Page {
    let input = AccountForm::read(&request, &body)?;
    let [current, password, again] = ["current", "password", "again"].map(|it| input.get(it));
    let changed = if password == again {
        let session = (request.actor(), &*request.session);
        request.console.sessions.change_own_password(session, current, password, client.ip()).await
    } else {
        Err(Error::invalid("again", "differs from the first; type both again"))
    };
    match changed {
        Ok(()) => request
            .redirect(URL, Flash::done("Changed your password, and ended your other sessions.")),
        Err(error) => show(&request, input.refused(&error)),
    }
}

fn show(request: &PageRequest, input: AccountForm) -> Page {
    render_as(input.status, &PasswordPage { frame: request.section(URL), input })
}
