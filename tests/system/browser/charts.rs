//! What Chromium really draws on a chart's axes.

use crate::support::browser::Browser;
use crate::support::shop::Shop;

/// Draws a small latency chart over each range, as it ends at many moments, and notes its labels.
const DRAW: &str = "const done = arguments[0];
    const { painter } = await import('/static/board.js');
    const frame = async () => { for (const _ of [0, 1]) await new Promise(requestAnimationFrame); };
    const holder = document.querySelector('main').appendChild(document.createElement('div'));
    const [paint, drawn, canvas] = [painter(holder), [], CanvasRenderingContext2D.prototype];
    let labels = [];
    canvas.fillText = (text) => labels.push(String(text));
    canvas.clearRect = () => (labels = []);
    for (const width of [160, 250]) for (const range of [60, 200, 300, 3600, 86400, 2592000]) {
        holder.style.width = `${width}px`;
        for (let step = 0; step < 10; step++) {
            const to = 1800000000 + Math.round(range * step / 10), from = to - range;
            const lines = [{label: 'Mean', tone: 'accent', shape: 'area', values: [5, 1100]}];
            const charts = [{id: 'latency', title: 'Latency', unit: ' ms', note: '', empty: '', lines}];
            paint({from, to, times: [from, to], charts, marks: [], note: ''});
            await frame();
            drawn.push([`${width} px over ${range} s`, labels]);
        }
    }
    done(drawn);";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_small_chart_always_names_a_time_a_unit_and_the_span_of_its_figure() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    let script = format!("(async () => {{ {DRAW} }})()");
    let drawn = browser.client.execute_async(&script, Vec::new()).await.unwrap();
    let drawn: Vec<(String, Vec<String>)> = serde_json::from_value(drawn).unwrap();
    assert_eq!(drawn.len(), 120);
    for (case, labels) in drawn {
        let is_time = |it: &String| it.contains(':') || it.contains(char::is_uppercase);
        let (times, levels): (Vec<_>, Vec<_>) = labels.into_iter().partition(is_time);
        assert!(!times.is_empty(), "{case}");
        assert_eq!(levels, ["0", "500 ms", "1 s"], "{case}");
    }
    browser.open("/apps/shop/traffic").await;
    browser.sees(".chart-calls h3", "last second").await;
}
