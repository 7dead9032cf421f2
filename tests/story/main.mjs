import {greet} from './greet.mjs';

document.querySelector('h1').textContent = greet('world');
