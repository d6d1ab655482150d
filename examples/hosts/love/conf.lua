function love.conf(config)
  config.window.title = "wick: 200 foragers"
  config.window.width, config.window.height = 800, 450
  config.modules.audio, config.modules.sound, config.modules.joystick = false, false, false
end
