//! Overloads real gunicorn and Tomcat, under an `adaptive` limit and under each of its peers.
//!
//! Arguments pick servers (`gunicorn`, `tomcat`), timelines (`flood`, `ramp`) and contenders
//! (`adaptive`, `none`, `rate`, `concurrency`, `sentinel`, `gradient2`, `vegas`). A number is the seed.

mod load;
mod report;
mod service;
mod timeline;

use futures_util::future::join_all;

use service::{Contender, Server, Service};

/// Those that the arguments name, or all if they name none. Takes their names out of `arguments`.
fn picked<T>(
    arguments: &mut Vec<String>,
    all: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &'static str,
) -> Vec<T> {
    let (named, others): (Vec<T>, Vec<T>) = all.into_iter().partition(|one| {
        arguments.extract_if(.., |word| word.eq_ignore_ascii_case(name(one))).count() > 0
    });
    if named.is_empty() { others } else { named }
}

/// Ticks of all cores since the machine started: those that were busy, and all of them.
fn cpu_ticks() -> [f64; 2] {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).flat_map(str::parse).collect();
    let all = ticks.iter().sum::<f64>();
    [all - ticks[3] - ticks[4], all]
}

// The load has the one worker to itself, so starting or signalling a program delays no call.
#[tokio::main(worker_threads = 1)]
async fn main() {
    let mut arguments = Vec::from_iter(std::env::args().skip(1));
    let servers = picked(&mut arguments, Server::ALL, |server| server.name());
    let contenders = picked(&mut arguments, Contender::ALL, |contender| contender.name());
    let timelines = [("flood", timeline::flood()), ("ramp", timeline::ramp())];
    let timelines = picked(&mut arguments, timelines, |(name, _)| name);
    let seeds = arguments.iter().map(|word| {
        word.parse().unwrap_or_else(|_| panic!("{word} is no server, timeline, contender or seed"))
    });
    let seed = seeds.fold(1, |_, seed| seed);

    for server in servers {
        let baseline =
            load::baseline(&Service::start(server, Contender::NoLimit, 0.0).await.url).await;
        let mut results = Vec::from_iter(contenders.iter().map(|it| (it.heading(), Vec::new())));
        let mut cpu_share = 0.0_f64;
        for (_, phases) in &timelines {
            let starts = contenders.iter().map(|it| Service::start(server, *it, baseline.capacity));
            let (mut services, before) = (join_all(starts).await, cpu_ticks());
            let runs = services.iter_mut().map(|it| timeline::run(it, phases, baseline, seed));
            for ((_, all), measured) in results.iter_mut().zip(join_all(runs).await) {
                all.extend(measured);
            }
            let after = cpu_ticks();
            cpu_share = cpu_share.max((after[0] - before[0]) / (after[1] - before[1]));
        }
        println!(
            "\n{} serves {:.0} calls a second, with an unloaded p99 of {} ms. The machine was {:.0}% busy.",
            server.name(),
            baseline.capacity,
            baseline.p99.as_millis(),
            cpu_share * 100.0
        );
        report::print(server.name(), &results, baseline.p99);
    }
}
