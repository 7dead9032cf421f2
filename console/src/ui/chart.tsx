import type {VNode} from 'preact';
import {useEffect, useRef} from 'preact/hooks';
import uPlot from 'uplot';
import 'uplot/dist/uPlot.min.css';

const HEIGHT = 160;
// They stand out on light and on dark, and from each other for those who mix up red and green.
const COLOURS = ['#0d9488', '#d97706', '#7c6cf0', '#db2777'];
const AXIS_TEXT = '#78838f';
const GRID = {stroke: '#8883', width: 1};

interface ChartProps {
    /** In seconds since 1970. */
    times: number[];
    series: Record<string, (number | null)[]>;
    format: (value: number) => string;
    /** The least that the vertical axis reaches. */
    top?: number;
    /** The least that the horizontal one spans, in seconds. */
    span?: number;
    /** A bar for each day in UTC. */
    daily?: boolean;
}

function optionsFor(
    box: HTMLElement,
    {series, format, top = 1, span = 60, daily}: ChartProps,
): uPlot.Options {
    const axis = {
        stroke: AXIS_TEXT,
        grid: GRID,
        ticks: GRID,
        font: '12px system-ui',
    };
    const stamp = (time: number): string =>
        daily
            ? new Date(time * 1000).toISOString().slice(5, 10)
            : new Date(time * 1000).toLocaleTimeString('sv');
    const margin = daily ? 43_200 : 0;
    return {
        width: box.clientWidth,
        height: HEIGHT,
        padding: [8, 28, 0, 0],
        cursor: {drag: {x: false, y: false}, y: false},
        scales: {
            x: {
                time: false,
                range: (_, first, last) => [Math.min(first, last - span) - margin, last + margin],
            },
            y: {range: (_, __, most) => [0, Math.max(top, 1.1 * most || 0)]},
        },
        axes: [
            {
                ...axis,
                size: 28,
                space: 80,
                incrs: daily
                    ? [1, 2, 7, 14, 28, 91].map((days) => days * 86_400)
                    : [15, 30, 60, 120, 300, 600],
                values: (_, times) => times.map(stamp),
            },
            {...axis, size: 72, values: (_, values) => values.map(format)},
        ],
        series: [
            {
                label: daily ? 'Day' : 'Time',
                value: (plot, time) => stamp(time ?? plot.data[0].at(-1) ?? 0),
            },
            ...Object.keys(series).map(
                (label, index): uPlot.Series => ({
                    label,
                    stroke: COLOURS[index],
                    fill: `${COLOURS[index]}${daily ? 'cc' : '14'}`,
                    width: daily ? 0 : 2,
                    paths: daily ? uPlot.paths.bars?.({size: [0.7, 48]}) : undefined,
                    points: {show: (plot) => !daily && plot.data[0].length === 1},
                    // With the pointer elsewhere, the legend has the latest values.
                    value: (plot, value, own, place) => {
                        const shown = place === null ? plot.data[own]?.at(-1) : value;
                        return typeof shown === 'number' ? format(shown) : '–';
                    },
                }),
            ),
        ],
    };
}

export function Chart(props: ChartProps): VNode {
    const box = useRef<HTMLDivElement>(null);
    const plot = useRef<uPlot>();
    const data: uPlot.AlignedData = [props.times, ...Object.values(props.series)];
    // biome-ignore lint/correctness/useExhaustiveDependencies: only other series need a new plot.
    useEffect(() => {
        const element = box.current as HTMLElement;
        const made = new uPlot(optionsFor(element, props), data, element);
        const sizes = new ResizeObserver(() =>
            made.setSize({width: element.clientWidth, height: HEIGHT}),
        );
        sizes.observe(element);
        plot.current = made;
        return () => {
            sizes.disconnect();
            made.destroy();
        };
    }, [Object.keys(props.series).join()]);
    useEffect(() => plot.current?.setData(data));
    return <div class="chart" ref={box} />;
}
