//! The listener, which outlasts any one config.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::context::app::App;
use crate::sync::locked;

pub struct Listener {
    routes: Arc<Mutex<Router>>,
    /// Dropped to close the listener.
    open: oneshot::Sender<()>,
    serving: JoinSet<()>,
}

impl Listener {
    pub fn open(listener: TcpListener, app: Arc<App>) -> Self {
        let routes = Arc::new(Mutex::new(super::router(app)));
        let current = routes.clone();
        let service = tower::service_fn(move |request: Request| locked(&current).clone().oneshot(request));
        let ((open, closed), mut serving) = (oneshot::channel(), JoinSet::new());
        let server = axum::serve(
            listener.tap_io(|stream| drop(stream.set_nodelay(true))),
            axum::ServiceExt::<Request>::into_make_service_with_connect_info::<SocketAddr>(service),
        );
        serving.spawn(async move {
            if let Err(error) = server.with_graceful_shutdown(async { drop(closed.await) }).await {
                tracing::error!("the web server stopped: {error}");
            }
        });
        Self { routes, open, serving }
    }

    /// Later requests go to this app, on open connections too.
    pub fn switch(&self, app: Arc<App>) {
        let routes = super::router(app);
        *locked(&self.routes) = routes;
    }

    /// Takes no more connections, and lets the requests in hand finish.
    pub async fn drain(mut self, grace: Duration) {
        drop(self.open);
        if tokio::time::timeout(grace, self.serving.join_next()).await.is_err() {
            tracing::warn!("some requests were still open after {} s, and are dropped", grace.as_secs());
        }
    }
}
