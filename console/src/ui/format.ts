const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

export function bytes(amount: number): string {
    const unit = Math.min(Math.max(Math.floor(Math.log2(amount) / 10), 0), UNITS.length - 1);
    return `${decimal(amount / 1024 ** unit, unit ? 1 : 0)} ${UNITS[unit]}`;
}

export function decimal(amount: number, digits = 0): string {
    return amount.toLocaleString('en', {maximumFractionDigits: digits});
}

export function money(amount: number, currency = ''): string {
    const digits = amount > 0 && amount < 1 ? 4 : 2;
    return `${amount.toLocaleString('en', {minimumFractionDigits: 2, maximumFractionDigits: digits})} ${currency}`.trim();
}

export function duration(milliseconds: number): string {
    if (milliseconds < 1000) return `${decimal(milliseconds, milliseconds < 10 ? 1 : 0)} ms`;
    if (milliseconds < 120_000) return `${decimal(milliseconds / 1000, 1)} s`;
    return milliseconds < 7_200_000
        ? `${decimal(milliseconds / 60_000)} min`
        : `${decimal(milliseconds / 3_600_000, 1)} h`;
}

/** In the browser's zone, in the order that sorts. */
export function time(text: string | null | undefined): string {
    return text ? new Date(text).toLocaleString('sv') : '';
}

export function sentence(error: unknown): string {
    const text = error instanceof Error ? error.message : String(error);
    return `${text.replace(/^(?!mayfly)./, (first) => first.toUpperCase()).replace(/\.$/, '')}.`;
}

export function words(text: string): string[] {
    return text.split(/[\s,]+/).filter(Boolean);
}
