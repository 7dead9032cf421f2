import type {VNode} from 'preact';

const KEY = 'mayfly.theme';
const THEMES = {'light dark': 'System theme', light: 'Light theme', dark: 'Dark theme'};

export function applyTheme(): void {
    document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? '';
}

export function ThemeChoice(): VNode {
    const choose = (theme: string): void => {
        localStorage.setItem(KEY, theme);
        applyTheme();
    };
    return (
        <select aria-label="Theme" onChange={(event) => choose(event.currentTarget.value)}>
            {Object.entries(THEMES).map(([value, text]) => (
                <option key={value} value={value} selected={value === localStorage.getItem(KEY)}>
                    {text}
                </option>
            ))}
        </select>
    );
}
